-- The trials that a report is about, with a label for each arm.
local statistics = require "trialbox.formats.statistics"

local NAMES = { "agent", "model", "treatment" }

--- Those of the agent, model and treatment that differ between the arms. If none does, the agent and the model.
---@type fun(arms: table[]): string[]
local function telling_names(arms)
  local keys = {}
  for _, key in ipairs(NAMES) do
    local varies = false
    for _, arm in ipairs(arms) do varies = varies or (arm[key] or "") ~= (arms[1][key] or "") end
    if varies then keys[#keys + 1] = key end
  end
  return keys[1] and keys or { "agent", "model" }
end

---@return trialbox.Dataset
local function read()
  local dataset = statistics.dataset()
  local arms = dataset.arms
  local keys, two_runs = telling_names(arms), arms[#arms].run > 0
  for _, arm in ipairs(arms) do
    local label = ""
    for _, key in ipairs(keys) do
      if arm[key] then label = label .. (label == "" and "" or " / ") .. arm[key] end
    end
    if label == "" then label = arm.agent or "" end
    arm.label = two_runs and label .. (arm.run == 0 and " in A" or " in B") or label
  end
  dataset.scored = dataset.scores_differ or dataset.judged
  dataset.unit = dataset.tasks == 1 and "trial" or dataset.cluster and "cluster" or "task"
  return dataset
end

return { read = read }
