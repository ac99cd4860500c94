-- What a report says first about its comparisons: each factor's effect, the treatment's before the others, and then
-- the best arm. The order of the factors does not depend on the results, so the headline is not picked for its luck.
local contrasts = require "trialbox.formats.lib.contrasts"
local numbers = require "trialbox.formats.lib.numbers"

local FAMILIES = { "treatment", "model", "agent", "run" }
local LISTED = 3 -- for each factor

--- The family's effects, and its comparisons that are in none: the significant first, and then the largest. But
--- arms that only one of two runs has come last, since they don't show whether the runs differ.
---@type fun(summary: trialbox.Summary, family: string): trialbox.Contrast[]
local function list_by_weight(summary, family)
  local list, weights, places = {}, {}, {}
  for _, source in ipairs { summary.effects, summary.comparisons } do
    for _, each in ipairs(source) do
      if each.family == family and each.difference and not each.pooled then
        list[#list + 1] = each
        weights[each], places[each] = contrasts.weight(each), #list
      end
    end
  end
  table.sort(list, function(a, b)
    if (a.factor == "run") ~= (b.factor == "run") then return a.factor == "run" end
    return weights[a] > weights[b] or weights[a] == weights[b] and places[a] < places[b]
  end)
  return list
end

---@type fun(list: trialbox.Contrast[], family: string): string
local function word_rest(list, family)
  local counts, parts = {}, {}
  for i = LISTED + 1, #list do counts[list[i].outcome] = (counts[list[i].outcome] or 0) + 1 end
  for _, outcome in ipairs { "better", "worse", "same", "unclear" } do
    if counts[outcome] then parts[#parts + 1] = numbers.count(counts[outcome]) .. " " .. outcome end
  end
  return ("%s of %ss: %s."):format(numbers.counted(#list - LISTED, "more comparison"), family,
    table.concat(parts, ", "))
end

---@type fun(best: trialbox.Contrast, arms: table[]): string
local function word_best(best, arms)
  local others = {}
  for _, place in ipairs(best.contenders) do
    if place ~= best.baseline then others[#others + 1] = arms[place + 1].label end
  end
  return best.verdict .. (best.short_evidence and " " .. best.short_evidence or "") ..
    (others[1] and (" The best could also be %s."):format(numbers.some(others, LISTED)) or "")
end

--- The contrast that leads, if any has figures, and the sentences that follow it.
---@type fun(summary: trialbox.Summary): trialbox.Contrast?, string[]
local function make(summary)
  local lead, lines, interacting = nil, {}, {}
  for _, family in ipairs(FAMILIES) do
    local list = list_by_weight(summary, family)
    for _, each in ipairs { table.unpack(list, 1, LISTED) } do
      if lead then lines[#lines + 1] = each.verdict .. " " .. each.short_evidence end
      lead = lead or each
      -- That the treatment's effect depends on the agent also says that the agent's depends on the treatment.
      if each.interaction and each.interaction.verdict and not interacting[family] then
        lines[#lines + 1] = each.interaction.verdict
        for _, key in ipairs(each.others) do interacting[key] = true end
      end
    end
    if list[LISTED + 1] then lines[#lines + 1] = word_rest(list, family) end
  end
  if summary.best and summary.best.field > 2 then lines[#lines + 1] = word_best(summary.best, summary.arms) end
  return lead, lines
end

return { make = make }
