-- What the engine asks as it prepares tasks side by side, and as it chooses when to start a trial.
local containers = require "trialbox.plan.containers"
local trial = require "trialbox.plan.trial"
local values = require "trialbox.plan.values"

local schedule = {}

--- The repos and fixtures of a start, which counts from 0.
---@param plan trialbox.Plan
---@param number integer
---@return table[]
function schedule.inputs(plan, number)
  local start = plan.starts[number + 1]
  local inputs = {}
  for _, sandbox in ipairs(containers.of_start(start)) do
    for _, layer in ipairs(sandbox.layers) do inputs = values.join(inputs, layer.repos or layer.fixtures) end
  end
  inputs = values.join(values.join(inputs, (start.verify or {}).files), start.fixtures)
  return values.join(inputs, (start.solution or {}).files)
end

--- Whether some task has all of its layers, under every treatment.
---@param plan trialbox.Plan
---@return boolean
function schedule.has_whole_task(plan)
  for t in ipairs(plan.tasks) do
    local whole = trial.is_pinned(plan, t)
    for _, starts in next, plan.start_of do whole = whole and trial.is_built(plan, starts[t]) end
    if whole then return true end
  end
  return false
end

--- The places, from 0, of the tasks that are pinned.
---@param plan trialbox.Plan
---@return integer[]
function schedule.pinned_tasks(plan)
  local places = {}
  for t in ipairs(plan.tasks) do places[#places + 1] = trial.is_pinned(plan, t) and t - 1 or nil end
  return places
end

--- The most that a trial takes at once, with its containers or its verifier's own sandbox.
---@param plan trialbox.Plan
---@param given { task: integer, arm: integer, is_proof?: boolean } from 0
---@return table<string, integer>
function schedule.needs(plan, given)
  local start = plan.start_of[trial.find_arm(plan, given).given][given.task + 1]
  local needs, own = containers.sum_limits(start.sandbox), (start.verify or {}).environment
  for name, amount in next, own and containers.sum_limits(own) or {} do needs[name] = math.max(needs[name], amount) end
  return needs
end

return schedule
