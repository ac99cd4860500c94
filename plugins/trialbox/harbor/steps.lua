-- The `[[steps]]` of a Harbor task, as its turns.
local tb = require "trialbox"
local environments = require "trialbox.harbor.environment"
local make_verifier = require "trialbox.harbor.verifier"
local refuse = require("trialbox.refusal").raise

local SETUP_SECONDS = 600
-- As in Docker, a failure within the start period is not counted.
local HEALTHCHECK = [[
SECONDS=0 failures=0
until timeout %g bash -c %s; do
  if ((SECONDS < %d)); then sleep %g
  elif ((++failures < %d)); then sleep %g
  else echo "the healthcheck failed"; exit 1; fi
done]]

local function merge(...)
  local merged = {}
  for _, given in ipairs { ... } do
    for key, value in pairs(given) do merged[key] = value end
  end
  return merged
end

local function check_step(step, settings, seen)
  if not step.name then refuse "task.toml: a step has no name" end
  local name = step.name
  if not name:find("^%w[%w_.-]*$") then refuse('"%s" can\'t be the name of a step here', name) end
  if seen[name] then refuse('task.toml: two steps have the name "%s"', name) end
  seen[name] = true
  for _, key in ipairs { "user", "network_mode", "allowed_hosts" } do
    local own = (step.agent or {})[key]
    if own and tb.json.encode(own) ~= tb.json.encode(settings.agent[key] or false) then
      refuse('its step "%s" gives the agent a %s of its own, and all steps share one', name, key)
    end
  end
end

--- The task's context as its step's verifier sees it. A step's image goes before the task's.
local function make_context(context, step, path)
  local task, own = context.settings.verifier, step.verifier or {}
  local section = merge(task, own)
  section.env = merge(task.env or {}, own.env or {})
  section.collect = tb.join(task.collect, own.collect)
  section.environment_mode = own.environment_mode or own.environment and "separate" or task.environment_mode
  if own.network_mode then section.allowed_hosts = own.allowed_hosts end
  local has_image = (own.environment or {}).docker_image or environments.is_defined_in(context.folder, path .. "/tests")
  if own.environment_mode == "shared" then
    section.environment = own.environment
  elseif section.environment then
    section.environment = merge(section.environment)
    section.environment.docker_image = ((has_image and own or task).environment or {}).docker_image
  end
  local settings = merge(context.settings,
    { verifier = section, artifacts = tb.join(context.settings.artifacts, step.artifacts) })
  return merge(context, { settings = settings, step_tests = path .. "/tests",
    tests_image = has_image and path .. "/tests" or nil })
end

--- The step's setup.sh, and then its health check.
local function make_setup(context, step, path)
  local lines, check, time = {}, step.healthcheck, 0
  if context.folder:has(path .. "/workdir/setup.sh") then
    lines[1], time = 'bash "$PWD/setup.sh" || exit', SETUP_SECONDS
  end
  if check then
    if not check.command then refuse('task.toml: the healthcheck of the step "%s" has no command', step.name) end
    local limit, pause, tries = check.timeout_sec or 30, check.interval_sec or 5, math.ceil(check.retries or 3)
    local grace, first_pause = math.ceil(check.start_period_sec or 0), check.start_interval_sec or 5
    lines[#lines + 1] = HEALTHCHECK:format(limit, tb.quote(check.command), grace, first_pause, tries, pause)
    time = time + grace + first_pause + (tries + 1) * (limit + pause)
  end
  return lines[1] and { run = { "bash", "-c", table.concat(lines, "\n") },
    time = environments.limit(context.options, "time", time) }
end

--- The reward that the option `reward` names is the score, and the others are named scores.
local function add_least_scores(turn, least, chosen)
  for name, value in pairs(type(least) == "number" and { reward = least } or least or {}) do
    if name == (chosen or "reward") then
      turn.min_score = value
    else
      turn.min_scores = merge(turn.min_scores or {}, { [name] = value })
    end
  end
end

--- Also adds the steps' artifacts to the task's, in its settings.
---@param context trialbox.HarborContext
---@param environment trialbox.Environment
---@param main trialbox.HarborMain
---@param read_part fun(path: string): string, trialbox.Solution|function|nil the prompt and the solution in a folder
---@return trialbox.Turn[]
return function(context, environment, main, read_part)
  local folder, settings, options = context.folder, context.settings, context.options
  local turns, seen, artifacts = {}, {}, settings.artifacts
  for i, step in ipairs(settings.steps) do
    check_step(step, settings, seen)
    local path = "steps/" .. step.name
    local time = (options.limits or {}).time or (step.agent or {}).timeout_sec or settings.agent.timeout_sec
    local turn = { id = step.name, new_conversation = not options.resume_trajectory or nil,
      time = environments.limit(options, "time", time), setup = make_setup(context, step, path),
      verify = make_verifier(make_context(context, step, path), environment, main) }
    turn.prompt, turn.solution = read_part(path .. "/")
    if folder:has(path .. "/workdir") then
      turn.fixtures = { { path = ("%s/%s/workdir"):format(folder.path, path), at = ".", keep_history = true } }
    end
    add_least_scores(turn, step.min_reward, options.reward)
    turns[i], artifacts = turn, tb.join(artifacts, step.artifacts)
  end
  settings.artifacts = artifacts
  return turns
end
