-- Which arms are compared. A factor is the agent, the model or the treatment, and a level is one of its values.
-- Arms count from 1.
local NAMES = { "agent", "model", "treatment" }

---@class trialbox.Factor
---@field name string
---@field keys string[] what two arms may differ in
---@field family string factors of one family share a correction for multiple comparisons
---@field last_resort? boolean it is only for arms that no other comparison leads to

--- In the order in which a report speaks of them. The last two are for agents that have no model in common, and for
--- runs that lack some arms.
---@type trialbox.Factor[]
local FACTORS = {
  { name = "treatment", keys = { "treatment" }, family = "treatment" },
  { name = "model", keys = { "model" }, family = "model" },
  { name = "agent", keys = { "agent" }, family = "agent" },
  { name = "agent and model", keys = { "agent", "model" }, family = "agent", last_resort = true },
  { name = "arm", keys = NAMES, family = "agent", last_resort = true },
}

local factors = {}

--- Tells arms apart by these keys, or with `others` by the rest.
---@type fun(arm: table, keys: string[], others?: boolean): string
local function identify(arm, keys, others)
  local parts, chosen = {}, {}
  for _, key in ipairs(keys) do chosen[key] = true end
  for _, key in ipairs(NAMES) do
    if (chosen[key] or false) ~= (others or false) then parts[#parts + 1] = ("%q"):format(arm[key]) end
  end
  return table.concat(parts, " ")
end

---@type fun(arm: table, keys: string[]): string
function factors.level(arm, keys)
  local parts = {}
  for _, key in ipairs(keys) do parts[#parts + 1] = arm[key] end
  return parts[1] and table.concat(parts, " / ") or "no " .. keys[1]
end

---@type fun(arms: table[], before: integer, after: integer, factor: trialbox.Factor): trialbox.Contrast
local function new_comparison(arms, before, after, factor)
  return { factor = factor.name, family = factor.family, pairs = { { before = before, after = after } },
    arm = after - 1, baseline = before - 1, label = arms[after].label, baseline_label = arms[before].label,
    level = factors.level(arms[after], factor.keys), baseline_level = factors.level(arms[before], factor.keys) }
end

--- For each arm, the one that stands for all that differ from it only in the factor: that with the baseline's level,
--- or else the first.
---@type fun(arms: table[], baseline: integer, factor: trialbox.Factor): integer[]
local function find_references(arms, baseline, factor)
  local groups, by_group, references, level = {}, {}, {}, identify(arms[baseline], factor.keys)
  for i, arm in ipairs(arms) do
    groups[i] = identify(arm, factor.keys, true)
    if not by_group[groups[i]] or identify(arm, factor.keys) == level then by_group[groups[i]] = i end
  end
  for i, group in ipairs(groups) do references[i] = by_group[group] end
  return references
end

--- For each arm, a number that it shares with all that a chain of comparisons leads to.
---@type fun(count: integer, comparisons: trialbox.Contrast[]): integer[]
local function find_components(count, comparisons)
  local parents = {}
  local function root(arm)
    while parents[arm] ~= arm do arm = parents[arm] end
    return arm
  end
  for i = 1, count do parents[i] = i end
  for _, comparison in ipairs(comparisons) do parents[root(comparison.arm + 1)] = root(comparison.baseline + 1) end
  for i = 1, count do parents[i] = root(i) end
  return parents
end

---@type fun(arms: table[], baseline: integer): trialbox.Contrast[]
local function pair_in_one_run(arms, baseline)
  local comparisons = {}
  for _, factor in ipairs(FACTORS) do
    local components, joined = find_components(#arms, comparisons), {}
    for after, before in ipairs(find_references(arms, baseline, factor)) do
      local link = before .. " " .. components[after]
      if after ~= before and not (factor.last_resort and (components[after] == components[before] or joined[link])) then
        comparisons[#comparisons + 1], joined[link] = new_comparison(arms, before, after, factor), true
      end
    end
  end
  return comparisons
end

--- An arm of the second run is compared with its namesake in the first, or else with the baseline.
---@type fun(arms: table[], baseline: integer): trialbox.Contrast[]
local function pair_across_runs(arms, baseline)
  local comparisons, of_first_run = {}, {}
  for i, arm in ipairs(arms) do
    local namesake = of_first_run[identify(arm, NAMES)]
    if arm.run == 0 then
      of_first_run[identify(arm, NAMES)] = i
    elseif i ~= baseline then
      local new = new_comparison(arms, namesake or baseline, i, { name = "arm", keys = NAMES, family = "run" })
      if namesake then new.factor, new.level, new.baseline_level = "run", "B", "A" end
      comparisons[#comparisons + 1] = new
    end
  end
  return comparisons
end

--- Gathers the comparisons of the same two levels, where there are several, and marks them as `pooled`.
---@type fun(comparisons: trialbox.Contrast[]): trialbox.Contrast[]
local function pool(comparisons)
  local by_levels, all, effects = {}, {}, {}
  for i, each in ipairs(comparisons) do
    local levels = ("%q %q %q"):format(each.factor, each.level, each.baseline_level)
    if not by_levels[levels] then
      by_levels[levels] = { factor = each.factor, family = each.family, pairs = {}, comparisons = {},
        level = each.level, baseline_level = each.baseline_level, label = each.level,
        baseline_label = each.baseline_level }
      all[#all + 1] = by_levels[levels]
    end
    table.insert(by_levels[levels].pairs, each.pairs[1])
    table.insert(by_levels[levels].comparisons, i - 1)
  end
  for _, effect in ipairs(all) do
    if effect.pairs[2] then
      effects[#effects + 1] = effect
      for _, place in ipairs(effect.comparisons) do comparisons[place + 1].pooled = true end
    end
  end
  return effects
end

---@type fun(arms: table[], baseline: integer): comparisons: trialbox.Contrast[], effects: trialbox.Contrast[]
function factors.plan(arms, baseline)
  local comparisons = (arms[#arms].run > 0 and pair_across_runs or pair_in_one_run)(arms, baseline)
  return comparisons, pool(comparisons)
end

--- The keys in which these pairs differ from each other.
---@type fun(arms: table[], arm_pairs: trialbox.Pair[]): string[]
function factors.varying(arms, arm_pairs)
  local keys = {}
  for _, key in ipairs(NAMES) do
    local varies = false
    for _, pair in ipairs(arm_pairs) do varies = varies or arms[pair.after][key] ~= arms[arm_pairs[1].after][key] end
    if varies then keys[#keys + 1] = key end
  end
  return keys
end

return factors
