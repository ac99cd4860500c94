-- The groups of friction that most trials met. host/results/report/friction.c sorts the texts into groups.
local json = require "trialbox.formats.lib.json"
local statistics = require "trialbox.formats.statistics"

local GROUPS_LISTED, EXAMPLES_LISTED = 50, 20
local GROUP_KEYS = { "text", "trials", "passed", "failed", "by_arm", "examples" }
local EXAMPLE_KEYS = { "id", "arm", "step" }

--- The groups' numbers, from the largest group down.
---@type fun(friction: trialbox.Friction): integer[]
local function order_groups(friction)
  local order, sizes = {}, {}
  for group in ipairs(friction.texts) do order[group], sizes[group] = group, 0 end
  for _, group in ipairs(friction.groups) do sizes[group] = sizes[group] + 1 end
  table.sort(order, function(a, b) return sizes[a] > sizes[b] or sizes[a] == sizes[b] and a < b end)
  return order
end

---@type fun(group: table, trial: integer, step: integer)
local function count_trial(group, trial, step)
  local id, _, arm, _, status = statistics.trial(trial)
  group.trials, group.by_arm[arm] = group.trials + 1, group.by_arm[arm] + 1
  if status == "passed" or status == "failed" then group[status] = group[status] + 1 end
  if group.trials <= EXAMPLES_LISTED then
    group.examples[group.trials] = json.pick({ id = id, arm = arm - 1, step = step }, EXAMPLE_KEYS)
  end
end

--- The summary's `friction_groups` and `friction`.
---@type fun(arm_count: integer): integer, table[]
local function rank(arm_count)
  local friction, ranked, by_number = statistics.friction(), json.list {}, {}
  for i, number in ipairs { table.unpack(order_groups(friction), 1, GROUPS_LISTED) } do
    ranked[i] = json.pick({ text = friction.texts[number], trials = 0, passed = 0, failed = 0, by_arm = {},
      examples = {} }, GROUP_KEYS)
    for arm = 1, arm_count do ranked[i].by_arm[arm] = 0 end
    by_number[number] = ranked[i]
  end
  for i, number in ipairs(friction.groups) do
    if by_number[number] then count_trial(by_number[number], friction.trials[i], friction.steps[i]) end
  end
  return #friction.texts, ranked
end

return { rank = rank }
