-- Which of an experiment's tasks and arms a plan has: those that a filter keeps, or those of a run.
local engine = require "trialbox.engine"
local trial = require "trialbox.plan.trial"
local values = require "trialbox.plan.values"

--- Shell patterns. With none, everything is kept.
---@class trialbox.Filter
---@field task? string[]
---@field tag? string[]
---@field agent? string[]
---@field model? string[]
---@field treatment? string[]
---@field limit? integer only the first so many tasks

local choose = {}

local function keeps(patterns, name)
  for _, pattern in ipairs(name and patterns or {}) do
    if pattern == name or engine.matches(pattern, name) then return true end
  end
  return not patterns
end

--- A pattern that matches nothing is a mistake, even beside others that do.
local function check_patterns(filter, what, items, key)
  for _, pattern in ipairs(filter[what] or {}) do
    local known, found = {}, false
    for _, item in ipairs(items) do
      for _, name in ipairs(type(item[key]) == "string" and { item[key] } or item[key] or {}) do
        known[name], found = true, found or keeps({ pattern }, name)
      end
      if found then break end
    end
    if not found then
      error(('the experiment has no %s "%s"%s'):format(what, pattern, values.suggest(pattern, known)), 0)
    end
  end
end

local function is_tagged(patterns, task)
  for _, tag in ipairs(patterns and task.tags or {}) do
    if keeps(patterns, tag) then return true end
  end
  return not patterns
end

--- The recorded tasks in their order, and then the others that the filter keeps.
---@param experiment table
---@param recorded { id: string }[]
---@param filter? trialbox.Filter without one, no other is added
---@return table[]
function choose.tasks(experiment, recorded, filter)
  local tasks, by_id = {}, {}
  for _, task in ipairs(recorded[1] and experiment.tasks or {}) do by_id[task.id] = task end
  for t, entry in ipairs(recorded) do
    tasks[t] = by_id[entry.id] or error(('the experiment no longer has the task "%s"'):format(entry.id), 0)
    by_id[entry.id] = false
  end
  if not filter then return tasks end
  local room = filter.limit or math.maxinteger
  for _, task in ipairs(experiment.tasks) do
    if room > 0 and is_tagged(filter.tag, task) and (not filter.task or keeps(filter.task, task.id)) then
      room = room - 1
      if by_id[task.id] ~= false then tasks[#tasks + 1] = task end
    end
  end
  check_patterns(filter, "task", experiment.tasks, "id")
  check_patterns(filter, "tag", experiment.tasks, "tags")
  return tasks
end

local function name_arm(agent, model, treatment)
  return ("%s\0%s\0%s"):format(agent, model or "", treatment)
end

--- The same for arms.
---@param plan trialbox.Plan
---@param recorded { agent: string, model?: string, treatment: string }[]
---@param filter? trialbox.Filter
---@return trialbox.Arm[]
function choose.arms(plan, recorded, filter)
  local experiment, arms, places = plan.experiment, {}, {}
  for a, entry in ipairs(recorded) do places[name_arm(entry.agent, entry.model, entry.treatment)] = a end
  local count = #recorded
  for number, agent in ipairs(experiment.agents) do
    for m = 1, math.max(#(agent.models or ""), 1) do
      local model = agent.models and agent.models[m]
      for _, treatment in ipairs(experiment.treatments) do
        local place = places[name_arm(agent.id, model, treatment.id)]
        if not place and filter and keeps(filter.agent, agent.id) and keeps(filter.model, model)
          and keeps(filter.treatment, treatment.id) then
          place, count = count + 1, count + 1
        end
        if place then arms[place] = trial.make_arm(plan, agent, number, model, treatment) end
      end
    end
  end
  for a, entry in ipairs(recorded) do
    if not arms[a] then
      error(('the experiment no longer has an arm of the agent "%s"%s under "%s"'):format(entry.agent,
        entry.model and (' with the model "%s"'):format(entry.model) or "", entry.treatment), 0)
    end
  end
  check_patterns(filter or {}, "agent", experiment.agents, "id")
  check_patterns(filter or {}, "model", experiment.agents, "models")
  check_patterns(filter or {}, "treatment", experiment.treatments, "id")
  return arms
end

return choose
