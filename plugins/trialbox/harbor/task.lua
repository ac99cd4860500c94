-- One Harbor task, in the engine's terms.
local tb = require "trialbox"
local add_mcp = require "trialbox.mcp"
local environments = require "trialbox.harbor.environment"
local make_verifier = require "trialbox.harbor.verifier"
local read_settings = require "trialbox.harbor.settings"
local refusal = require "trialbox.refusal"
local upload = require "trialbox.harbor.uploads"
local variables = require "trialbox.harbor.variables"

local refuse = refusal.raise

---@class trialbox.HarborContext
---@field folder trialbox.HarborFolder
---@field settings table
---@field options trialbox.HarborOptions
---@field step_tests? string the folder of a step's tests, which lie over the task's
---@field tests_image? string that folder, if it says what a separate verifier's image is

-- What Harbor's agents leave in /logs/agent: each one's output, and its steps in ATIF.
local AGENT_LOGS = { "trajectory%.json", "claude%-code%.txt", "codex%.txt", "gemini%-cli%.txt", "opencode%.txt" }
-- Some tests take the solution's answer from that log.
local RUN_SOLUTION = [[
/solution/solve.sh </dev/null >/logs/agent/oracle.txt 2>&1
status=$?; cat /logs/agent/oracle.txt; exit $status]]

local function check_support(folder, settings)
  if next(settings.agents or {}) then refuse "it needs several agents" end
  local first_step = (settings.steps or {})[1]
  local trajectory = (first_step and ("steps/%s/"):format(first_step.name) or "") .. "trajectory.json"
  if folder:has(trajectory) then refuse("its agent must go on with the conversation in %s", trajectory) end
end

--- Such tests mostly fall back on those logs, so the task is not refused.
local function warn_of_agent_logs(folder)
  for _, path in ipairs(tb.join(folder:list "tests/*.sh", folder:list "tests/*.toml", folder:list "tests/test*.py")) do
    local text = refusal.catch(refusal.load, folder.path .. "/" .. path, "bytes") or ""
    for _, log in ipairs(text:find("/logs/agent/", 1, true) and AGENT_LOGS or {}) do
      local name = text:match("/logs/agent/" .. log)
      if name then
        return print(("%s: %s reads %s, which only Harbor's agents write"):format(folder.path, path, name))
      end
    end
  end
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

local function read_prompt(folder, name)
  if not folder:has(name) then refuse("it has no %s", name) end
  local prompt = without_canary(folder:read(name))
  return prompt:find("%S") and prompt or refuse("its %s is empty", name)
end

--- A step with no solution has the task's. Only a run of it needs its variables, so only that fails without them.
local function make_solution(folder, part, templates, options)
  local name = part ~= "" and folder:has(part .. "solution") and part .. "solution" or "solution"
  if not folder:has(name .. "/solve.sh") then return nil end
  local env, missing = variables.resolve(templates, { env = options.env, secrets = {} })
  if not env or folder:has_crlf(name .. "/solve.sh") then
    local why = env and "solve.sh has Windows line ends"
      or ("it needs ${%s}; pass that to tb.harbor in `env`"):format(missing)
    return function() error("the solution can't run: " .. why, 0) end
  end
  local run = { "env", "DEBIAN_FRONTEND=noninteractive" }
  for _, key in ipairs(tb.keys(env)) do run[#run + 1] = ("%s=%s"):format(key, env[key]) end
  return { files = upload(folder, name, "solve.sh", part == "" and "." or "/solution"),
    run = tb.join(run, { "bash", "-c", RUN_SOLUTION }) }
end

local function add_servers(task, list)
  local servers = {}
  for _, server in ipairs(list) do
    local name, transport = server.name or "", server.transport or "sse"
    if not name:find("^%w[%w_-]*$") then refuse('"%s" can\'t be the name of an MCP server', name) end
    if next(server.headers or {}) then refuse('its MCP server "%s" needs HTTP headers', name) end
    local key = transport == "stdio" and "command" or "url"
    if not server[key] then refuse('its MCP server "%s" has no %s', name, key) end
    servers[name] = key == "url" and { url = server.url, sse = transport == "sse" or nil }
      or { run = tb.join(server.command, server.args) }
  end
  add_mcp(task, servers, "/opt/task")
end

--- Each artifact is kept from the sandbox that has it.
local function add_artifacts(environment, artifacts)
  environment.artifacts = { "/logs/artifacts", "/logs/agent/oracle.txt" }
  for _, artifact in ipairs(artifacts) do
    local holder = environments.find_service(environment, artifact.service, "artifacts")
    holder.artifacts = tb.join(holder.artifacts, artifact.source)
  end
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
  local context, section = { folder = folder, settings = settings, options = options }, settings.environment
  check_support(folder, settings)
  --- The prompt and the solution of the whole task, or of the step in that folder.
  local function read_part(part)
    return read_prompt(folder, part .. "instruction.md"), make_solution(folder, part, settings.solution.env, options)
  end
  local environment, main = environments.make(context, section, "environment", section.healthcheck)
  local task = {
    id = folder.id,
    tags = text_items(settings.metadata.tags),
    meta = settings.metadata,
    environment = environment,
  }
  if next(settings.steps or {}) then
    task.turns = require "trialbox.harbor.steps"(context, environment, main, read_part)
    task.turn_score = settings.multi_step_reward_strategy == "final" and "last" or nil
  else
    task.prompt, task.solution = read_part ""
    task.verify = make_verifier(context, environment, main)
  end
  for _, key in ipairs { "env", "secrets", "fixtures" } do task[key], environment[key] = environment[key] or {}, nil end
  environment.user = settings.agent.user or environment.user
  environment.limits.time =
    environments.limit(options, "time", (options.limits or {}).time or settings.agent.timeout_sec)
  environment.network = environments.network(settings.agent, options, main) or environment.network
  add_artifacts(environment, settings.artifacts or {})
  task.env.TRIALBOX_SKILLS = section.skills_dir
  if next(section.mcp_servers or {}) then add_servers(task, section.mcp_servers) end
  warn_of_agent_logs(folder)
  return task
end
