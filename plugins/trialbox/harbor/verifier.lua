-- A task's tests as a verifier: in the agent's sandbox, or in Harbor's `separate` mode in one of its own.
local tb = require "trialbox"
local environments = require "trialbox.harbor.environment"
local grade = require "trialbox.harbor.grade"
local refuse = require("trialbox.refusal").raise
local upload = require "trialbox.harbor.uploads"
local variables = require "trialbox.harbor.variables"

local function copy(original)
  local copied = {}
  for key, value in pairs(original) do copied[key] = value end
  return copied
end

--- The settings and folder of a separate verifier's environment, and whether its image holds the tests.
local function choose_environment(context)
  local settings = context.settings
  local own, tests = settings.verifier.environment, context.tests_image or "tests"
  if own and own.docker_image then return own, tests, true end
  local section, is_bundled = copy(own or settings.environment), environments.is_defined_in(context.folder, tests)
  section.docker_image = not is_bundled and settings.environment.docker_image or nil
  return section, is_bundled and tests or "environment", is_bundled
end

local function overlap(one, other)
  local a, b = one.path:gsub("/*$", "/", 1), other.path:gsub("/*$", "/", 1)
  return a:sub(1, #b) == b or b:sub(1, #a) == a
end

--- Where the artifacts of two services overlap, Harbor keeps the agent's, or else the first.
local function drop_overlaps(inputs)
  local kept = {}
  for _, of_main in ipairs { true, false } do
    for _, input in ipairs(inputs) do
      local container = input.container or "main"
      local keeps = (container == "main") == of_main
      for _, earlier in ipairs(kept) do
        keeps = keeps and ((earlier.container or "main") == container or not overlap(earlier, input))
      end
      kept[#kept + 1] = keeps and input or nil
    end
  end
  return kept
end

--- Harbor lets every user write to an artifact that is a folder, and to the folder of one that is a file.
local function open_folders(inputs)
  local script = 'for p; do [ ! -f "$p" ] || p=${p%/*}; [ -L "$p" ] || [ -k "$p" ] || chmod 777 "$p"; done; true'
  local argv = { "sh", "-c", script, "sh" }
  for _, input in ipairs(inputs) do argv[#argv + 1] = input.path:gsub("/+$", "") end
  return { id = "artifacts", ready = argv, user = "root" }
end

--- A pattern in `exclude` is one of tar, which matches at any depth unless it starts with "./".
local function make_inputs(artifacts)
  local inputs = { { path = "/logs/artifacts", external_links = false } }
  for _, artifact in ipairs(artifacts) do
    local input = { path = artifact.source, container = artifact.service, external_links = false }
    for _, pattern in ipairs(artifact.exclude or {}) do
      input.exclude = tb.join(input.exclude, pattern:find("^%./") and pattern:sub(2)
        or pattern:find("/.") and "**/" .. pattern or pattern)
    end
    local is_logs = (input.container or "main") == "main" and input.path:find("^/logs/artifacts/*$")
    inputs[is_logs and 1 or #inputs + 1] = input
  end
  return drop_overlaps(inputs)
end

--- Those in the agent's sandbox come first.
local function make_collect(context, environment, main, time)
  local in_main, in_others = {}, {}
  for _, hook in ipairs(context.settings.verifier.collect or {}) do
    local is_main = environments.find_service(environment, hook.service, "verifier.collect") == environment
    table.insert(is_main and in_main or in_others, {
      run = { is_main and "bash" or "sh", "-c", hook.command or refuse "task.toml: verifier.collect has no command" },
      container = hook.service, user = hook.user or is_main and context.settings.agent.user and main.user or nil,
      time = hook.timeout_sec and environments.limit(context.options, "time", hook.timeout_sec) or time })
  end
  return (in_main[1] or in_others[1]) and tb.join(in_main, in_others) or nil
end

--- The path of the script that runs the tests, which may be missing.
local function find_script(context)
  local own = context.step_tests and context.step_tests .. "/test.sh"
  return own and (context.folder:has(own) or not context.folder:has "tests/test.sh") and own or "tests/test.sh"
end

local function add_tests(verify, context)
  local folder = context.folder
  if not folder:has(find_script(context)) then refuse("it has no %s", find_script(context)) end
  for _, name in ipairs { "tests", context.step_tests } do
    verify.files = tb.join(verify.files, upload(folder, name, "test.sh", "/tests"))
  end
  verify.clear, verify.clear_only_new = "/tests", not context.step_tests or nil
end

--- Returns what is known of the new sandbox.
local function add_environment(verify, context)
  local section, name, is_bundled = choose_environment(context)
  local environment, main = environments.make(context, section, name)
  verify.environment, verify.inputs = environment, make_inputs(context.settings.artifacts or {})
  verify.network, environment.network = environment.network, nil
  verify.secrets, environment.secrets = environment.secrets, nil
  table.insert(environment.services, 2, open_folders(verify.inputs))
  if is_bundled then
    table.insert(environment.services, 2, { id = "tests", ready = "chmod +x /tests/test.sh; true", user = "root" })
  else
    add_tests(verify, context)
  end
  return main
end

---@param context trialbox.HarborContext
---@param environment trialbox.Environment the agent's, before its phase changes the user and the network
---@param main trialbox.HarborMain
---@return trialbox.Verifier
return function(context, environment, main)
  local folder, settings, options = context.folder, context.settings, context.options
  local section = settings.verifier
  local script = find_script(context)
  if folder:has(script) and folder:has_crlf(script) then
    refuse("its %s has Windows line ends, which bash can't read", script)
  end
  local verify = { run = grade(options.reward), private = "/logs/verifier", artifacts = "/logs/verifier",
    user = section.user, time = environments.limit(options, "time", section.timeout_sec or 600),
    pass_score = options.pass_score }
  verify.collect = make_collect(context, environment, main, verify.time)
  if section.environment_mode == "shared" and section.environment then
    refuse 'task.toml: verifier.environment needs environment_mode = "separate"'
  elseif section.environment_mode == "separate" or section.environment then
    main = add_environment(verify, context)
  else
    add_tests(verify, context)
    verify.sandbox, verify.network = "same", environment.network
    verify.user = section.user or settings.agent.user and main.user
  end
  verify.network = environments.network(section, options, main) or verify.network
  variables.add(verify, section.env, options)
  return verify
end
