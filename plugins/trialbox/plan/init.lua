-- From what an experiment's file returned to the plan that the engine pins and runs.
--
-- The engine (host/plan/plan.c) calls the functions of this module by name, each with one plain value,
-- and takes one back. It counts tasks and arms from 0. A Lua state holds one plan.
local choose = require "trialbox.plan.choose"
local engine = require "trialbox.engine"
local faults = require "trialbox.plan.faults"
local kinds = require "trialbox.plan.kinds"
local models = require "trialbox.plan.models"
local prices = require "trialbox.plan.prices"
local schema = require "trialbox.schema"
local summarize = require "trialbox.plan.summary"
local trial = require "trialbox.plan.trial"
local values = require "trialbox.plan.values"

local TRIALS_MAX = 100000000
local SAME_FAULTS_MAX = 20

---@class trialbox.Plan
---@field experiment table as the schema has checked it
---@field environment table the experiment's own
---@field name string
---@field tasks table[] the chosen ones
---@field arms trialbox.Arm[]
---@field proof_arms? trialbox.Arm[] the solution, and doing nothing
---@field repeats integer
---@field defaults table<string, integer> for the limits that the experiment leaves out
---@field time_cap integer the site's
---@field totals table<string, integer> the most that all of the user's sandboxes may have at once
---@field providers table<string, table>
---@field prices table<string, table> the user's own, by model
---@field list_prices table<string, table<string, table>> those that it uses, by provider and model
---@field budget { trial: table, run?: table }
---@field starts trialbox.Start[]
---@field start_of table<table, trialbox.Start[]>
---@field usual table<table, { whole: table, sandbox: table }> by treatment, of the tasks that change no environment
---@field limits_of table<table, table<string, integer>> every limit, by the given ones. Starts share these.
---@field is_new boolean it is no run's yet
---@field unsaved_keys? string[] for each task, the `keys` of its line in tasks.jsonl, until that is written
---@field pinned { contents: table<string, string>, workspace: string, pins: table<string, string> }[] for each start
---@field agent_layers table<integer, string> by the agent's number
---@field branch? trialbox.Branch
---@field replays? trialbox.Replays
---@field origin_arm? integer while a branch is made, the place of its arm in the original's run
---@field was_unbuilt? table<integer, true> the tasks that the run recorded with a failed build, which is tried again
---@field places? table<string, integer> of the tasks, by id
---@field kept_grades? table<string, true> the tasks and arms in which a regrade leaves a trial alone
---@field regraded? table[] for each task, its earlier keys by arm
local plan = { pinned = {}, agent_layers = {} }

local calls = {}

local function check_solutions()
  for _, arm in ipairs(plan.arms) do
    for _, start in ipairs(arm.agent.solves and plan.starts or {}) do
      if not (start.solution or start.is_turn) or start.turns and not start.is_solved then
        engine.fail_at(start.where, ('it has no `solution` for the agent "%s" to run'):format(arm.agent.id))
      end
    end
  end
end

--- Checks the experiment, chooses its tasks and arms, and merges them. Returns the plan's summary.
---
--- A run that is opened again has its `recorded` tasks, arms and repeats, and with a `filter` also the
--- further ones that this keeps.
---@param options table `name`, `defaults`, `time_cap` and `totals`, and perhaps `recorded`, `filter` and `prices`
---@param written table
---@return table
function calls.open(options, written)
  local experiment = kinds.check(schema.Experiment, written, true)
  local recorded, filter = options.recorded or {}, options.filter
  local branch = recorded.branch and require "trialbox.plan.branch"
  if branch then recorded, filter = branch.open(plan, recorded, filter), nil end
  plan.is_new = not options.recorded
  plan.experiment, plan.name = experiment, experiment.name or options.name
  plan.defaults, plan.time_cap, plan.totals = options.defaults, options.time_cap, options.totals
  plan.environment = trial.add_part({}, experiment)
  plan.tasks = choose.tasks(experiment, recorded.tasks or {}, filter)
  plan.arms = choose.arms(plan, recorded.arms or {}, filter)
  plan.repeats = math.max(recorded.repeats or 0, filter and (filter.trials or experiment.trials) or 0)
  if #plan.tasks * #plan.arms == 0 or plan.repeats == 0 then error("together the filters leave no trial", 0) end
  if plan.repeats > TRIALS_MAX // #plan.tasks // #plan.arms then
    error("that would be more than 100,000,000 trials", 0)
  end
  models.complete(plan)
  prices.load(plan, options.prices, recorded.list_prices)
  for _, arm in ipairs(plan.arms) do models.connect(plan, arm.agent) end
  if branch then branch.check_model(plan) end
  trial.find_starts(plan)
  faults.raise(#plan.tasks)
  for _, start in ipairs(plan.starts) do models.check_judge(plan, start) end
  for _, task in ipairs(plan.tasks) do models.check_user(plan, task) end
  for _, start in ipairs(plan.starts) do models.check_secrets(plan, start) end
  check_solutions()
  return summarize(plan)
end

--- The keys of a start, and of its sandbox, that have no part in its layers. A setup has variables of its own.
local NOT_FOR_LAYERS = { number = true, ids = true, sandbox = { limits = true, env = true } }

---@type fun(value: table, left_out: table): table
local function without(value, left_out)
  local rest = {}
  for key, member in next, value do
    if left_out[key] ~= true then rest[key] = left_out[key] and without(member, left_out[key]) or member end
  end
  return rest
end

---@type fun(a: any, b: any, left_out: table): boolean
local function is_same(a, b, left_out)
  if type(a) ~= "table" or type(b) ~= "table" then return a == b end
  for key, member in next, a do
    if member ~= b[key] and left_out[key] ~= true and not is_same(member, b[key], left_out[key] or kinds.EMPTY) then
      return false
    end
  end
  for key in next, b do
    if a[key] == nil and left_out[key] ~= true then return false end
  end
  return true
end

--- What the engine makes a start's layers from.
---@param number integer
---@return trialbox.Start
function calls.start(number)
  return without(plan.starts[number + 1], NOT_FOR_LAYERS)
end

--- The task's first start, if this is a later one with the same layers, as under a treatment that sets a variable.
---@param number integer
---@return integer|false
function calls.start_like(number)
  local first, task = number, plan.starts[number + 1].task
  while first > 0 and plan.starts[first].task == task do first = first - 1 end
  return first < number and is_same(plan.starts[first + 1], plan.starts[number + 1], NOT_FOR_LAYERS) and first
end

--- Notes a fault of the tasks that have that start. False once all so far are faulty in one way, as then
--- the rest would be too.
---@param given { start: integer, message: string }
---@return boolean
function calls.note_fault(given)
  for _, id in ipairs(plan.starts[given.start + 1].ids) do faults.add(id, given.message) end
  local count, ways = faults.count()
  return ways > 1 or given.start < SAME_FAULTS_MAX or count <= given.start
end

--- Names the faulty tasks. That is an error if they are `fatal`, or if there is no other.
---@param fatal boolean
---@return boolean
function calls.tell_faults(fatal)
  local count = faults.count()
  if fatal or count == #plan.tasks then faults.raise(#plan.tasks) end
  faults.tell()
  if count > 0 then
    io.stderr:write(("trialbox: %d of %d tasks can't start, so their trials are errors; `trialbox resume "
      .. "--retry-errors` tries again\n"):format(count, #plan.tasks))
  end
  return true
end

--- The files of each agent that has an arm.
---@return table[]
function calls.agent_files()
  local files, seen = {}, {}
  for _, arm in ipairs(plan.arms) do
    if not seen[arm.number] then table.insert(files, { number = arm.number, files = arm.agent.files }) end
    seen[arm.number] = true
  end
  return files
end

--- Takes what the engine has pinned for a `start`, or for the files of an `agent`. A start may be `like` another.
---@param pinned table
function calls.note_pinned(pinned)
  if pinned.agent then
    plan.agent_layers[pinned.agent] = pinned.layers
  else
    plan.pinned[pinned.start + 1] = pinned.like and plan.pinned[pinned.like + 1] or pinned
  end
end

--- A trial's value, with the numbers of its layers. Its `meta` stays in Lua.
---@param given { task: integer, arm: integer, is_proof?: boolean }
---@return table
function calls.trial(given)
  local arm = trial.find_arm(plan, given)
  local value, start = trial.describe(plan, given.task + 1, arm)
  value.meta, value.start, value.agent_number = nil, start.number - 1, arm.number
  return value
end

--- A copy for one trial's plugins.
---@param task integer
---@return table
function calls.meta(task)
  return values.deep_copy(plan.tasks[task + 1].meta or {}, {})
end

--- All that the experiment reads from its user's variables and files, and the URLs of its repos.
---@return table
function calls.credentials()
  local required = kinds.copy(schema.found.secrets)
  for name, provider in next, plan.providers do
    if provider.key_env or provider.key_file then
      table.insert(required, { name = name, env = provider.key_env, file = provider.key_file, url = provider.url,
        built_in = not (plan.experiment.providers or {})[name] })
    end
  end
  return { required = required, urls = schema.found.urls }
end

---@return table<string, table>
function calls.prices()
  return plan.prices
end

---@param use { provider: string, models: string[], needs_price?: boolean }
---@return table
function calls.configure_models(use)
  return models.add_reply_limits(models.configure(plan, use))
end

--- Checks what a plugin gave to the engine, by that name in the schema.
---@param name string
---@param written any
---@return any
function calls.check(name, written)
  return kinds.check(schema[name], written)
end

-- A module is pinned as it is loaded, and a run's pins must not depend on what it had to build.
for name, call in pairs(require "trialbox.plan.schedule") do
  calls[name] = function(given) return call(plan, given) end
end

-- The other calls are in modules that not every command needs.
for module, names in pairs {
  record = { "digests", "tasks", "task", "compare", "can_regrade", "keep_grade", "proof", "describe_pins",
    "describe_keys", "agent_programs", "agent_programs_like" },
  print = { "print" },
  branch = { "describe_branch" },
  replays = { "weigh_replay" },
  live = { "live_calls", "describe_live_call" },
  format_1 = { "digest_as_format_1" },
} do
  for _, name in ipairs(names) do
    calls[name] = function(given) return require("trialbox.plan." .. module)[name](plan, given) end
  end
end

return calls
