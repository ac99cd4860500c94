-- One Harbor task, in the engine's terms.
local tb = require "trialbox"
local add_mcp = require "trialbox.mcp"
local grade = require "trialbox.harbor.grade"
local make_services = require "trialbox.harbor.services"
local read_dockerfile = require "trialbox.harbor.dockerfile"
local read_settings = require "trialbox.harbor.settings"
local refuse = require("trialbox.harbor.folder").refuse
local resolve = require "trialbox.harbor.variables"

local DOCKERFILE = "environment/Dockerfile"

local function check_support(folder, settings)
  local environment, verifier = settings.environment, settings.verifier
  local needs = {}
  for _, need in ipairs {
    { "Docker Compose", folder:has "environment/*compose.y*ml" },
    { "a GPU", (environment.gpus or 0) > 0 },
    { "a TPU", environment.tpu },
    { "Windows", environment.os == "windows" },
    { "several steps", next(settings.steps or {}) },
    { "several agents", next(settings.agents or {}) },
    { "a separate environment for its verifier", verifier.environment or verifier.environment_mode == "separate" },
    { "[[verifier.collect]] commands", next(verifier.collect or {}) },
  } do
    needs[#needs + 1] = need[2] and need[1] or nil
  end
  if #needs > 0 then refuse("it needs %s", table.concat(needs, " and ")) end
  for _, name in ipairs { "instruction.md", "tests/test.sh" } do
    if not folder:has(name) then refuse("it has no %s", name) end
  end
  if folder:has_crlf "tests/test.sh" then refuse("its tests/test.sh has Windows line ends, which bash can't read") end
end

--- Leading comments with a canary mark benchmark data, and Harbor keeps them from the agent.
local function without_canary(text)
  local at = 1
  for line, after in text:gmatch("([^\n]*)\n?()") do
    local comment = line:find("^%s*#") or line:find("^%s*<!%-%-.*%-%->%s*$")
    if not (comment and line:lower():find("canary", 1, true)) then break end
    at = after
  end
  return text:sub(text:match("^%s*\n()", at) or at)
end

local function read_prompt(folder)
  local prompt = without_canary(folder:read "instruction.md")
  return prompt:find("%S") and prompt or refuse("its instruction.md is empty")
end

local function make_base(folder, environment, options)
  local has_dockerfile = folder:has(DOCKERFILE)
  local base = { swap = options.swap, default_user = "root", default_workdir = "/", keep_history = true }
  if environment.docker_image and not (options.build and has_dockerfile) then
    base.image = environment.docker_image
  elseif has_dockerfile then
    base.dockerfile, base.context = folder.path .. "/" .. DOCKERFILE, folder.path .. "/environment"
    base.network, base.time = { allow = options.public }, environment.build_timeout_sec or 600
  else
    refuse("it has no %s and no docker_image", DOCKERFILE)
  end
  return base
end

local function make_limits(settings, options)
  local environment = settings.environment
  local function size(name)
    local megabytes = environment[name .. "_mb"]
    return megabytes and ("%dM"):format(math.ceil(megabytes)) or environment[name]
  end
  local limits = { time = settings.agent.timeout_sec, memory = size "memory", disk = size "storage",
    cpus = environment.cpus and math.ceil(environment.cpus) }
  for name, value in pairs(options.limits or {}) do limits[name] = value end
  return limits
end

--- What a section of the settings lets its phase reach, or nil if it does not say.
local function make_network(section, options)
  local mode, allow = section.network_mode, {}
  if mode ~= "allowlist" and section.allowed_hosts and (not mode or #section.allowed_hosts > 0) then
    refuse('task.toml: allowed_hosts needs network_mode = "allowlist"')
  end
  for i, host in ipairs(section.allowed_hosts or {}) do
    if host:find("/") then refuse("it needs a range of addresses, %s, among its allowed_hosts", host) end
    allow[i] = host:find(":") and "[" .. host .. "]" or host:lower():gsub("%.$", "")
  end
  return mode and { allow = mode == "public" and options.public or allow }
end

local function add_variables(holder, templates, options)
  local env, secrets = resolve(templates, options)
  if not env then refuse("it needs ${%s}; pass that to tb.harbor in `env` or `secrets`", secrets) end
  holder.env, holder.secrets = env, secrets
  return holder
end

--- Only a run of the solution needs its variables, so only that fails without them.
local function make_solution(folder, templates, options)
  local env, missing = resolve(templates, { env = options.env, secrets = {} })
  if not env or folder:has_crlf "solution/solve.sh" then
    local why = env and "solve.sh has Windows line ends"
      or ("it needs ${%s}; pass that to tb.harbor in `env`"):format(missing)
    return function() error("the solution can't run: " .. why, 0) end
  end
  local run = { "env", "DEBIAN_FRONTEND=noninteractive" }
  for _, name in ipairs(tb.keys(env)) do run[#run + 1] = ("%s=%s"):format(name, env[name]) end
  return { files = { { path = folder.path .. "/solution", at = ".", executable = true, keep_history = true } },
    run = tb.join(run, { "bash", "-c", "/solution/solve.sh </dev/null" }) }
end

local function add_servers(task, list)
  local servers = {}
  for _, server in ipairs(list) do
    local name, transport = server.name or "", server.transport or "sse"
    if not name:find("^%w[%w_-]*$") then refuse('"%s" can\'t be the name of an MCP server', name) end
    if transport == "sse" or next(server.headers or {}) then
      refuse('its MCP server "%s" needs %s', name, transport == "sse" and "the SSE transport" or "HTTP headers")
    end
    local key = transport == "stdio" and "command" or "url"
    if not server[key] then refuse('its MCP server "%s" has no %s', name, key) end
    servers[name] = key == "url" and { url = server.url } or { run = tb.join(server.command, server.args) }
  end
  add_mcp(task, servers, "/opt/task")
end

local function text_items(list)
  local items = {}
  for _, item in ipairs(tb.join(list)) do items[#items + 1] = type(item) == "string" and item ~= "" and item or nil end
  return items
end

---@param folder trialbox.HarborFolder
---@param options trialbox.HarborOptions
---@return trialbox.Task
return function(folder, options)
  if not folder:has "task.toml" then
    refuse(folder:has "task.yaml" and "it has Terminal-Bench's older layout, with task.yaml; convert it with Harbor"
      or "it has no task.toml")
  end
  local settings = read_settings(folder)
  local environment, verifier = settings.environment, settings.verifier
  check_support(folder, settings)
  local baseline = make_network(environment, options)
    or { allow = environment.allow_internet == false and {} or options.public }
  local stage = folder:has(DOCKERFILE) and read_dockerfile(folder, DOCKERFILE) or {}
  local task = add_variables({
    id = folder.id,
    prompt = read_prompt(folder),
    tags = text_items(settings.metadata.tags),
    meta = settings.metadata,
    fixtures = {},
    environment = {
      base = make_base(folder, environment, options),
      user = settings.agent.user,
      workdir = environment.workdir,
      limits = make_limits(settings, options),
      network = make_network(settings.agent, options) or baseline,
      services = make_services(stage, environment.healthcheck),
      artifacts = tb.join("/logs/artifacts", settings.artifacts),
    },
    verify = add_variables({
      run = grade(options.reward),
      files = { { path = folder.path .. "/tests", at = "/tests", executable = true, keep_history = true } },
      clear = not stage.has_tests and "/tests" or nil,
      private = "/logs/verifier",
      artifacts = "/logs/verifier",
      sandbox = "same",
      user = verifier.user or settings.agent.user and (stage.user or "root"),
      network = make_network(verifier, options) or baseline,
      time = verifier.timeout_sec or 600,
      pass_score = options.pass_score,
    }, verifier.env, options),
    solution = folder:has "solution/solve.sh" and make_solution(folder, settings.solution.env, options) or nil,
  }, environment.env, options)
  -- Beside a ready-made image and no Dockerfile, the folder holds files for the workspace.
  if not folder:has(DOCKERFILE) and folder:has "environment/*" then
    task.fixtures[1] = { path = folder.path .. "/environment", at = ".", keep_history = true }
  end
  task.env.TRIALBOX_SKILLS = environment.skills_dir
  if next(environment.mcp_servers or {}) then add_servers(task, environment.mcp_servers) end
  return task
end
