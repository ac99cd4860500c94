-- The plan of `trialbox serve`: an experiment whose one agent is the client. A description of a sandbox becomes an
-- experiment with one task. The engine calls this module as it does plan/init.lua, whose functions it has too.
local kinds = require "trialbox.plan.kinds"
local plan = require "trialbox.plan"
local tb = require "trialbox"
local values = require "trialbox.plan.values"

--- For a description, on a site with no cap on time.
local LONGEST_LIFE = 365 * 24 * 60 * 60 * 1000

---@class trialbox.Description
---@field environment? table
---@field repos? table
---@field fixtures? table
---@field compose? table `files`, and the options of tb.compose
---@field experiment? string in place of all those

local serve = {}

--- The tasks as they were written, and the places of the tasks and treatments by id, from 0.
local tasks, places, first_treatment = {}, { task = {}, treatment = {} }, ""

---@param given table
---@return trialbox.Environment
local function read_compose(given)
  if given.like_docker == true then return (require "trialbox.compose.like_docker"(given)) end
  local options = kinds.copy(given)
  options.files = nil
  return tb.compose(given.files, options)
end

---@param given trialbox.Description
---@return table
local function make_experiment(given)
  if (given.environment or {}).target then
    error("environment.target: a served sandbox is on the machine of its server", 0)
  end
  return { environment = given.compose and read_compose(given.compose),
    tasks = { { id = "sandbox", environment = given.environment, repos = given.repos, fixtures = given.fixtures } } }
end

---@param options table as for plan/init.lua, with `serve`, a trialbox.Description
---@param written table
---@return table
function serve.open(options, written)
  local experiment = options.serve.experiment and kinds.copy(written) or make_experiment(options.serve)
  if not options.serve.experiment then options.defaults.time = math.min(options.time_cap, LONGEST_LIFE) end
  experiment.agents, options.filter = { { id = "client", run = "true" } }, { trials = 1 }
  local summary = plan.open(options, experiment)
  tasks, first_treatment = tb.join(experiment.tasks), summary.arms[1].treatment
  for t, task in ipairs(tasks) do places.task[tostring(task.id)] = t - 1 end
  for a, arm in ipairs(summary.arms) do places.treatment[arm.treatment] = a - 1 end
  return summary
end

local function place_of(what, id)
  return places[what][id]
    or error(('the experiment has no %s "%s"%s'):format(what, id, values.suggest(id, places[what])), 0)
end

--- The places of a task and a treatment, and the number of their start.
---@param wanted { task?: string|integer, treatment?: string|integer }
---@return { task: integer, arm: integer, start: integer }
function serve.find(wanted)
  local found = { task = place_of("task", tostring(wanted.task or "sandbox")),
    arm = place_of("treatment", tostring(wanted.treatment or first_treatment)) }
  local trial = plan.trial(found)
  for _, key in ipairs { "turns", "simulated_user" } do
    if trial[key] then
      error(('the task "%s" has `%s`, which only `trialbox run` can play'):format(trial.id, key), 0)
    end
  end
  found.start = trial.start
  return found
end

--- What a `task` event says, once the engine has joined the two prompts.
---@param place integer
---@return table
function serve.describe_task(place)
  local trial, tags = plan.trial { task = place, arm = 0 }, tb.join(tasks[place + 1].tags)
  for i, tag in ipairs(tags) do tags[i] = tostring(tag) end
  return { task = trial.id, prompt = trial.prompt, treatment = { prompt = trial.treatment.prompt },
    tags = tags[1] and tags or kinds.EMPTY, meta = plan.meta(place) }
end

return setmetatable(serve, { __index = plan })
