-- Merges the checked experiment, a task and an arm into the trial spec: the one plain value that
-- describes their trials.
--
-- The engine runs that value and keys.lua digests it, so nothing reaches a trial that the digest lacks.
-- A key that no rule here takes up is passed on as it is: a task's or the experiment's at the top, an
-- agent's in `agent`, a treatment's in `treatment`, and an environment's in the sandbox.
local containers = require "trialbox.plan.containers"
local engine = require "trialbox.engine"
local faults = require "trialbox.plan.faults"
local kinds = require "trialbox.plan.kinds"
local schema = require "trialbox.schema"
local values = require "trialbox.plan.values"
local volumes = require "trialbox.plan.volumes"

local copy, merge = kinds.copy, schema.Environment.merge --[[@as fun(earlier: table?, later: table): table]]

local VERIFY_TIME = 10 * 60 * 1000
local NONE = kinds.EMPTY

---@class trialbox.Arm
---@field agent table as in a trial's value
---@field treatment table likewise
---@field hooks table[]
---@field given table the checked treatment
---@field number integer the agent's place in the experiment; 0 for one that proves tasks

--- What the engine makes layers for. All tasks and treatments that agree in it share one.
---@class trialbox.Start
---@field sandbox table
---@field verify? table
---@field solution? table
---@field unpinned? string how its verifier may read what no pin covers
---@field where string the first task that has it
---@field task string that task's id
---@field ids string[] those of all tasks that have it
---@field number integer
---@field is_turn? boolean it stands for one of a task's turns
---@field fixtures? table[] that arrive with that turn
---@field turns? table[] all of them, in the start from which the agent's sandbox is made
---@field sandbox_time? integer for which those may need that sandbox
---@field whole_time? integer that, and the time of their other verifiers
---@field is_solved? boolean each of them that has a verifier has a solution

local trial = {}

local CONTRIBUTED = {}
for _, key in ipairs(schema.Contribution.keys) do CONTRIBUTED[key[1]:sub(1, -2)] = true end

--- Copies into `value` the keys of `part` that are neither merged into the sandbox nor left out.
local function pass_on(value, part, except)
  local left_out = (getmetatable(part) or NONE).left_out or NONE
  for key, member in next, part do
    if not CONTRIBUTED[key] and not left_out[key] and not except[key] then value[key] = member end
  end
  return value
end

local function contributes(part)
  for key in next, part do
    if CONTRIBUTED[key] then return true end
  end
  return false
end

local function changes_environment(part)
  return part.environment or part.env or part.secrets or part.artifacts
end

--- An environment with one more part over it.
---@param environment table
---@param part table an experiment, a task or a treatment
---@return table
function trial.add_part(environment, part)
  local given = part.environment
  if given then
    environment = merge(environment, given)
    if given.user or given.root ~= nil then environment.user, environment.root = given.user, given.root end
  end
  if not (part.env or part.secrets or part.artifacts) then return environment end
  return merge(environment, { env = part.env, secrets = part.secrets, artifacts = part.artifacts })
end

--- Every limit: the given ones, or else the run's defaults.
---@param plan trialbox.Plan
---@param given? table<string, integer>
---@return table<string, integer>
function trial.limits(plan, given)
  local limits = copy(schema.Limits.defaults)
  for name, amount in next, plan.defaults do limits[name] = amount end
  for name, amount in next, given or {} do limits[name] = amount end
  return limits
end

local function add_fixtures(layers, part)
  local fixtures = values.join((part.environment or NONE).fixtures, part.fixtures)
  if next(fixtures) then layers[#layers + 1] = { fixtures = fixtures } end
end

local function add_setup(layers, given, environment)
  if not given then return end
  local setup = setmetatable(copy(given), getmetatable(given))
  setup.sees = { env = environment.env, path = environment.path, shared = environment.shared }
  layers[#layers + 1] = { setup = setup }
end

--- The steps that make the sandbox's files, lowest first. The setups of the experiment and the task come
--- before the treatment's fixtures, and see none of its variables, so that arms share their outcome.
local function list_layers(parts, before_treatment, whole)
  local layers, setups, repos = {}, {}, {}
  for level, part in ipairs(parts) do
    local setup = part.environment and part.environment.setup
    if setup == false then setups = {} else setups[level] = setup end
    for _, repo in ipairs(part.repos or NONE) do
      local at = (repo.at or ""):gsub("(.)/$", "%1")
      if repos[at] then -- their histories would mix
        engine.fail_at(repo.where,
          ('another repo is at "%s" already; give this one its own `at`'):format(at == "" and "." or at))
      end
      repos[at] = true
    end
    if next(part.repos or NONE) then layers[#layers + 1] = { repos = part.repos } end
  end
  add_fixtures(layers, parts[1])
  add_fixtures(layers, parts[2])
  add_setup(layers, setups[1], before_treatment)
  add_setup(layers, setups[2], before_treatment)
  add_fixtures(layers, parts[3])
  add_setup(layers, setups[3], whole)
  return layers
end

local function check_sandbox(sandbox, where)
  local ports, live = {}, {}
  for name in next, sandbox.network and sandbox.network.services or {} do live[#live + 1] = name end
  table.sort(live)
  for _, name in ipairs(live) do
    local port = sandbox.network.services[name].port
    if ports[port] then
      engine.fail_at(where, ('the services "%s" and "%s" have the same `port`'):format(ports[port], name))
    end
    ports[port] = name
  end
  local function check_count(list, most, what)
    if list and #list > most then engine.fail_at(where, ("it has more than %d %s"):format(most, what)) end
  end
  check_count(live, engine.LIVE_SERVICES_MAX, "services")
  check_count(sandbox.services, schema.SERVICES_MAX, "services")
  check_count(sandbox.shared, engine.SHARED_MAX, "shared folders")
end

--- The sandbox of a merged environment. `parts` and `before_treatment` are as for `list_layers`.
local function describe_sandbox(plan, whole, parts, before_treatment, where)
  local sandbox = copy(schema.Environment.defaults)
  for key, member in next, whole do
    if not schema.Environment.left_out[key] then sandbox[key] = member end
  end
  sandbox.base, sandbox.setup = whole.base or nil, nil
  sandbox.layers = list_layers(parts, before_treatment, whole)
  sandbox.containers = containers.list(whole, where, function(given) return trial.limits(plan, given) end)
  check_sandbox(sandbox, where)
  volumes.check(sandbox)
  return sandbox
end

local function make_sandbox(plan, task, treatment)
  local parts, known = { plan.experiment, task, treatment }, not changes_environment(task) and plan.usual[treatment]
  if known then
    local sandbox = copy(known.sandbox)
    sandbox.layers = list_layers(parts, plan.environment, known.whole)
    return sandbox
  end
  for _, part in ipairs { task, treatment } do
    if part.environment and part.environment.target then
      engine.fail_at(part.where, "a run has one target; give it in the experiment's own environment")
    end
  end
  local before_treatment = trial.add_part(plan.environment, task)
  local whole = trial.add_part(before_treatment, treatment)
  local sandbox = describe_sandbox(plan, whole, parts, before_treatment, task.where)
  if not changes_environment(task) then plan.usual[treatment] = { whole = whole, sandbox = sandbox } end
  return sandbox
end

local function make_verifier_sandbox(plan, given, where)
  local whole = merge(nil, given)
  local sandbox = describe_sandbox(plan, whole, { { environment = given }, {}, {} }, whole, where)
  sandbox.limits = trial.limits(plan, whole.limits)
  sandbox.limits.time, sandbox.limits.changes = nil, nil
  containers.check_totals(sandbox, plan.totals, where)
  return sandbox
end

--- Gives each of a verifier's `inputs` or `collect` commands the name of its sandbox.
local function name_sandboxes(items, key, sandbox, where)
  local known, named = { main = true }, {}
  for _, container in ipairs(sandbox.containers or {}) do known[container.name] = true end
  for i, item in ipairs(items) do
    named[i] = copy(item)
    named[i].container = item.container or "main"
    if not known[named[i].container] then
      engine.fail_at(where, ('verify.%s[%d]: there is no container "%s"%s'):format(key, i, item.container,
        values.suggest(item.container, known)))
    end
  end
  return named[1] and named or nil
end

local function complete_verifier(plan, verify, sandbox, where)
  volumes.check_verifier(sandbox, verify)
  verify.environment = verify.environment and make_verifier_sandbox(plan, verify.environment, where)
  for _, own in ipairs(verify.environment and containers.with(verify.environment) or NONE) do
    own.base = own.base and setmetatable(copy(own.base), getmetatable(own.base))
    if own.base then own.base.role = "verify-" end -- a regrade pins it anew
  end
  verify.inputs = verify.inputs and name_sandboxes(verify.inputs, "inputs", sandbox, where)
  verify.collect = verify.collect and name_sandboxes(verify.collect, "collect", sandbox, where)
end

--- Takes the time of the `collect` commands from the site's cap, as they run in the agent's sandbox.
local function leave_time_to_collect(plan, limits, given, verify, where)
  local time = 0
  for _, command in ipairs(verify and verify.collect or NONE) do time = time + command.time end
  if time == 0 then return plan.time_cap end
  if not given.time and time < plan.time_cap then limits.time = math.min(limits.time, plan.time_cap - time) end
  local fits, why = engine.check_limit("time", limits.time + time)
  if not fits then engine.fail_at(where, "the time of the agent and of the `collect` commands: " .. why) end
  return plan.time_cap - time
end

--- Settles the agent's and the verifier's time. In one sandbox, the site's cap is for both together.
local function make_start(plan, sandbox, task, verifier)
  local given, room = sandbox.limits or NONE, plan.time_cap
  plan.limits_of[given] = plan.limits_of[given] or trial.limits(plan, given)
  local limits, verify = plan.limits_of[given], verifier and copy(verifier)
  if verify and (verify.collect or verify.sandbox == "same") then limits = copy(limits) end
  local shared_room = leave_time_to_collect(plan, limits, given, verify, task.where)
  if verify and verify.sandbox == "same" then
    room = shared_room
    if not given.time and (verify.time or 0) < room then
      limits.time = math.min(limits.time, room - (verify.time or room // 4))
    end
    room = room - limits.time
    local fits, why = engine.check_limit("time",
      plan.time_cap - shared_room + limits.time + (verify.time or room > 0 and 0 or 1000))
    if not fits then engine.fail_at(task.where, "the agent's and the verifier's time in one sandbox: " .. why) end
  end
  if verify then
    verify.time = verify.time or math.min(VERIFY_TIME, room)
    complete_verifier(plan, verify, sandbox, task.where)
  end
  local unpinned = verify and type(verify.run) == "function"
    and require("trialbox.plan.digest").find_unpinned_read(verify.run) or nil
  sandbox = copy(sandbox)
  sandbox.limits = limits
  containers.check_totals(sandbox, plan.totals, task.where)
  return { sandbox = sandbox, verify = verify, solution = task.solution, unpinned = unpinned,
    where = task.where, task = task.id }
end

local function below(tree, key)
  tree[key] = tree[key] or {}
  return tree[key]
end

--- Fills in `plan.starts`, and `plan.start_of` by treatment and then by the task's place. A mistake goes to faults.lua.
---@param plan trialbox.Plan
function trial.find_starts(plan)
  local treatments, plain, shared, untreated = {}, {}, {}, nil
  plan.starts, plan.start_of, plan.usual, plan.limits_of = {}, {}, {}, {}
  for _, arm in ipairs(plan.arms) do
    -- Treatments that bring nothing to the sandbox have the same starts.
    local brings = contributes(arm.given)
    local starts = plan.start_of[arm.given] or not brings and untreated
    if not starts then table.insert(treatments, arm.given) end
    plan.start_of[arm.given] = starts or {}
    if not brings then untreated = plan.start_of[arm.given] end
  end
  for t, task in ipairs(plan.tasks) do
    if task.turn_score and not task.turns then engine.fail_at(task.where, "`turn_score` needs `turns`") end
    local own, verifier = contributes(task), task.verify or plan.experiment.verify
    for _, treatment in ipairs(treatments) do
      -- Tasks that bring nothing of their own have one sandbox, and differ only in how they are graded.
      local alike = own and NONE or below(below(shared, treatment), verifier or false)
      local start = alike[task.solution or false]
      if task.turns then
        local sandbox, turns = faults.try(task.id, make_sandbox, plan, task, treatment), require "trialbox.plan.turns"
        start = sandbox and faults.try(task.id, turns.add_starts, plan, task, sandbox, make_start)
        if not start then break end
      elseif not start then
        local sandbox = not own and plain[treatment] or faults.try(task.id, make_sandbox, plan, task, treatment)
        start = sandbox and faults.try(task.id, make_start, plan, sandbox, task, verifier)
        if not start then break end
        start.number, start.ids = #plan.starts + 1, {}
        plan.starts[start.number] = start
        if not own then plain[treatment], alike[task.solution or false] = sandbox, start end
      end
      plan.start_of[treatment][t] = start
      table.insert(start.ids, task.id)
    end
  end
end

---@param plan trialbox.Plan
---@param agent table
---@param number integer the agent's
---@param model? string
---@param treatment table
---@return trialbox.Arm
function trial.make_arm(plan, agent, number, model, treatment)
  local value = copy(agent)
  -- A treatment's variables win over the agent's own.
  local treated = trial.add_part({}, treatment).env
  value.env = treated and values.variables.merge(agent.env, treated) or agent.env
  value.model, value.models = model, nil
  local arm = { agent = setmetatable(value, getmetatable(agent)), treatment = pass_on({}, treatment, NONE),
    hooks = values.join(plan.experiment.hooks, treatment.hooks), given = treatment, number = number }
  arm.treatment.hooks = nil
  return arm
end

--- The arm at a place from 0. Tasks are proved by two arms of their own, under the baseline's treatment.
---@param plan trialbox.Plan
---@param given { arm: integer, is_proof?: boolean }
---@return trialbox.Arm
function trial.find_arm(plan, given)
  if not given.is_proof then return plan.arms[given.arm + 1] end
  if not plan.proof_arms then
    local baseline = plan.arms[1].given
    plan.proof_arms = { trial.make_arm(plan, { id = "solution", solves = true }, 0, nil, baseline),
      trial.make_arm(plan, { id = "nothing", run = { "true" } }, 0, nil, baseline) }
    for _, arm in ipairs(plan.proof_arms) do arm.hooks = NONE end
  end
  return plan.proof_arms[given.arm + 1]
end

--- Whether the engine is done with the starts of the task `t`, under every treatment and for every turn.
---@param plan trialbox.Plan
---@param t integer
---@return boolean
function trial.is_pinned(plan, t)
  for _, starts in next, plan.start_of do
    if not plan.pinned[starts[t].number] then return false end
    for _, turn in ipairs(starts[t].turns or NONE) do
      if not plan.pinned[turn.start + 1] then return false end
    end
  end
  return true
end

--- Whether the images and setups of a start, and of its turns, could be made.
---@param plan trialbox.Plan
---@param start trialbox.Start
---@return boolean
function trial.is_built(plan, start)
  for _, turn in ipairs(start.turns or NONE) do
    if not plan.pinned[turn.start + 1].contents then return false end
  end
  return plan.pinned[start.number].contents ~= nil
end

--- What a trial uses of these is in the parts that its start and its arm give.
local ELSEWHERE = { tasks = true, agents = true, treatments = true, hooks = true, providers = true, prices = true,
  budget = true, verify = true, solution = true, turns = true }

--- The part of a trial's value that its task gives, with what the experiment passes on.
---@param plan trialbox.Plan
---@param t integer
---@return table
function trial.describe_task(plan, t)
  return pass_on(pass_on({}, plan.experiment, ELSEWHERE), plan.tasks[t], ELSEWHERE)
end

--- The part that its start gives.
---@param start trialbox.Start
---@return table
function trial.describe_start(start)
  local value = { sandboxes = { main = start.sandbox }, verify = start.verify }
  if start.turns then
    value.turns, value.sandbox_time, value.prompt = start.turns, start.sandbox_time, start.turns[1].prompt
  else
    value.solution = start.solution
  end
  return value
end

--- The part that its arm gives.
---@param arm trialbox.Arm
---@return table
function trial.describe_arm(arm)
  return { agent = arm.agent, treatment = arm.treatment, hooks = arm.hooks }
end

--- The value for the plan's task `t` under an arm: those three parts, and nothing else.
---@param plan trialbox.Plan
---@param t integer
---@param arm trialbox.Arm
---@return table
---@return trialbox.Start
function trial.describe(plan, t, arm)
  local start = plan.start_of[arm.given][t]
  return kinds.combine { trial.describe_task(plan, t), trial.describe_start(start), trial.describe_arm(arm) }, start
end

return trial
