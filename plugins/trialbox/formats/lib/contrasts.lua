-- Has the host work out contrasts, each corrected for the others of its family and for the looks at it.
local looks = require "trialbox.formats.lib.looks"
local statistics = require "trialbox.formats.statistics"

local contrasts = {}

---@type fun(change: table): string
local function outcome_of(change)
  if change.tasks == 0 then return "unknown" end
  if change.p_holm < statistics.ALPHA then return change.difference > 0 and "better" or "worse" end
  local ends = change.interval
  return ends and ends[1] > -statistics.MARGIN and ends[2] < statistics.MARGIN and "same" or "unclear"
end

--- For choosing which to mention: a significant one, and then the largest.
---@type fun(change: table): number
function contrasts.weight(change)
  return (change.p_holm < statistics.ALPHA and 10 or 0) + math.abs(change.difference)
end

--- The figures of each contrast on one metric, in order, each with its `outcome`.
---@type fun(dataset: trialbox.Dataset, list: trialbox.Contrast[], metric: integer): table[]
function contrasts.measure(dataset, list, metric)
  local families, changes = {}, {}
  for i, contrast in ipairs(list) do
    contrast.looks = contrast.looks or looks.count(dataset, contrast.pairs)
    families[contrast.family] = families[contrast.family] or {}
    table.insert(families[contrast.family],
      { place = i, pairs = contrast.pairs, looks = contrast.looks, selection = contrast.selection })
  end
  for _, questions in pairs(families) do
    for i, change in ipairs(statistics.compare(metric, questions)) do
      change.outcome = outcome_of(change)
      if change.outcome ~= "unclear" then change.needed = nil end
      changes[questions[i].place] = change
    end
  end
  return changes
end

--- Whether each effect differs between the pairs that it pools. Each pair is set against the rest, and the one that
--- stands out most is kept, as the effect's `interaction`. Of two pairs, one test says it all.
---@type fun(dataset: trialbox.Dataset, effects: trialbox.Contrast[], metric: integer)
function contrasts.add_interactions(dataset, effects, metric)
  local list = {}
  for _, effect in ipairs(effects) do
    for chosen = #effect.graded == 2 and 2 or 1, effect.graded[2] and #effect.graded or 0 do
      local arm_pairs = {}
      for i, each in ipairs(effect.graded) do
        arm_pairs[i] = { before = each.baseline + 1, after = each.arm + 1, against = i ~= chosen }
      end
      list[#list + 1] = { family = effect.family, pairs = arm_pairs, looks = effect.looks, effect = effect,
        chosen = effect.graded[chosen] }
    end
  end
  for i, change in ipairs(contrasts.measure(dataset, list, metric)) do
    local effect = list[i].effect
    local kept = effect.interaction
    if change.p_value and (not kept or contrasts.weight(change) > contrasts.weight(kept)) then
      change.chosen, change.comparison = list[i].chosen, list[i].chosen.place
      change.differs, effect.interaction = change.p_holm < statistics.ALPHA, change
    end
  end
end

return contrasts
