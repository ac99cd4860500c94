-- The verdicts on pass rates, in words: of pairs of arms, of effects that pool such pairs, and of the best arm.
local contrasts = require "trialbox.formats.lib.contrasts"
local factors = require "trialbox.formats.lib.factors"
local numbers = require "trialbox.formats.lib.numbers"
local rates = require "trialbox.formats.lib.rates"
local statistics = require "trialbox.formats.statistics"

local DECIDED = { better = true, worse = true, same = true }
local MARGIN = statistics.MARGIN
local NAMED = 3 -- levels in one clause

local verdicts = {}

---@alias trialbox.Wording fun(contrast: trialbox.Contrast, change: table, unit: string): string

---@type trialbox.Wording
local function word_verdict(contrast, change, unit)
  local after, before, scope = contrast.label, contrast.baseline_label, contrast.scope or ""
  if change.outcome == "unknown" then return after .. " and " .. before .. " have no graded task in common." end
  if change.outcome == "same" then
    return ("%s is within %g points of %s%s."):format(after, MARGIN * 100, before, scope)
  end
  if change.outcome ~= "unclear" then
    return ("%s is %s than %s%s%s."):format(after, change.outcome, before, unit == "trial" and " on this task" or "",
      scope)
  end
  local gap = math.abs(change.difference) < MARGIN and (" show a gap of %g points"):format(MARGIN * 100) or ""
  return ("Too few %ss to tell %s from %s%s; about %s would%s."):format(unit == "trial" and "repeat" or unit,
    after, before, scope, numbers.count(change.needed), gap)
end

local LEADS = {
  better = "beats the runner-up, %s.",
  worse = "does worse than the runner-up, %s, on the tasks that both have.",
  same = ("is within %g points of the runner-up, %%s."):format(MARGIN * 100),
  unclear = "is not shown to beat the runner-up, %s.",
  unknown = "has no graded task in common with the runner-up, %s.",
}

---@type trialbox.Wording
local function word_lead(best, change)
  return best.label .. " " .. LEADS[change.outcome]:format(best.baseline_label)
end

--- "95% interval -3.0 to +9.5; p = 0.210; both allow for 3 comparisons"
---@type fun(contrast: trialbox.Contrast, change: table, format?: (fun(value?: number): string)): string
function verdicts.certainty(contrast, change, format)
  local p, allowed = numbers.p_value(change.p_holm), {}
  local picked = (contrast.selection or 1) > 1 and contrast.selection >= contrast.field - 1
  local tests = not picked and contrast.planned_tests or change.tests
  if tests > 1 then allowed[1] = numbers.counted(tests, "comparison") end
  if picked then allowed[#allowed + 1] = "picking the best of " .. contrast.field .. " arms" end
  if contrast.looks > 1 then allowed[#allowed + 1] = numbers.counted(contrast.looks, "look") end
  return ("95%% interval %s; p %s%s"):format(numbers.interval(format or numbers.points, change.interval),
    p:sub(1, 1) == "<" and "< " .. p:sub(2) or "= " .. p,
    allowed[1] and "; both allow for " .. table.concat(allowed, " and ") or "")
end

---@type fun(contrast: trialbox.Contrast, unit: string): string
local function word_evidence(contrast, unit)
  local tasks = unit == "trial" and "this one task" or numbers.counted(contrast.tasks, "shared task")
  if unit == "cluster" then tasks = tasks .. " in " .. numbers.counted(contrast.units, "cluster") end
  return ("The pass rate differs by %s points on %s (%s)."):format(numbers.points(contrast.difference), tasks,
    verdicts.certainty(contrast, contrast))
end

--- Says in a contrast's sentences where a stricter way of counting gives another answer.
---@type fun(contrast: trialbox.Contrast, stricter: table, words: string, verdict: string)
local function word_stricter(contrast, stricter, words, verdict)
  local opening = " " .. words:gsub("^.", string.upper) .. ", "
  local turns = stricter.outcome ~= contrast.outcome
  if turns then
    contrast.verdict = contrast.verdict .. (DECIDED[stricter.outcome] and opening .. verdict
      or DECIDED[contrast.outcome] and opening .. "that is not shown." or "")
  end
  if contrast.evidence and (turns or stricter.difference ~= contrast.difference) then
    contrast.evidence = ("%s%sit differs by %s points (%s)."):format(contrast.evidence, opening,
      numbers.points(stricter.difference), verdicts.certainty(contrast, stricter))
  end
end

--- Adds to each contrast its figures and sentences, also for the stricter ways to count.
---@type fun(dataset: trialbox.Dataset, list: trialbox.Contrast[], word: trialbox.Wording)
local function judge(dataset, list, word)
  local changes = contrasts.measure(dataset, list, rates.PASS)
  for i, contrast in ipairs(list) do
    for key, value in pairs(changes[i]) do contrast[key] = value end
    contrast.verdict = word(contrast, contrast, dataset.unit)
    contrast.evidence = contrast.tasks > 0 and word_evidence(contrast, dataset.unit) or nil
    contrast.short_evidence = contrast.evidence
  end
  for _, way in ipairs(rates.STRICTER) do
    local applies = false
    for _, arm in ipairs(dataset.arms) do applies = applies or rates.applies(arm, way) end
    for i, stricter in ipairs(applies and contrasts.measure(dataset, list, way.metric) or changes) do
      list[i][way.key] = stricter
      word_stricter(list[i], stricter, way.words, word(list[i], stricter, dataset.unit))
    end
  end
end

--- Notes which of an effect's comparisons have figures, and words what it is therefore an average of.
---@type fun(effect: trialbox.Contrast, comparisons: trialbox.Contrast[], arms: table[])
local function set_scope(effect, comparisons, arms)
  local graded, keys = {}, factors.varying(arms, effect.pairs)
  for _, place in ipairs(effect.comparisons) do
    comparisons[place + 1].place = place
    if comparisons[place + 1].tasks > 0 then graded[#graded + 1] = comparisons[place + 1] end
  end
  effect.graded, effect.others = graded, keys
  if graded[2] then
    effect.scope = (", on average over %d %s"):format(#graded, keys[2] and "pairs of arms" or keys[1] .. "s")
  elseif graded[1] then
    effect.scope = " for " .. factors.level(arms[graded[1].arm + 1], keys)
  end
end

---@type fun(effect: trialbox.Contrast, arms: table[]): string
local function word_interaction(effect, arms)
  local function name(comparison) return factors.level(arms[comparison.arm + 1], effect.others) end
  local interaction, other = effect.interaction, not effect.graded[3] and effect.graded[1]
  return ("The effect of %s depends on the %s: for %s it is %s points, which differs by %s from %s (%s)."):format(
    effect.label, table.concat(effect.others, " and "), name(interaction.chosen),
    numbers.points(interaction.chosen.difference), numbers.points(interaction.difference),
    other and ("the %s for %s"):format(numbers.points(other.difference), name(other)) or "the mean of the others",
    verdicts.certainty(effect, interaction))
end

--- An average would mislead if some of its pairs are shown to go against it, or against each other. Then the verdict
--- opens with those, and does not ask for more tasks to settle the average.
---@type fun(effect: trialbox.Contrast, arms: table[])
local function word_opposites(effect, arms)
  local names = { better = {}, worse = {} }
  for _, each in ipairs(effect.graded) do
    local list = names[each.outcome]
    if list then list[#list + 1] = factors.level(arms[each.arm + 1], effect.others) end
  end
  local clauses = {}
  for _, outcome in ipairs { "better", "worse" } do
    local list = names[outcome]
    if list[1] then
      clauses[#clauses + 1] = ("%s than %s for %s"):format(outcome, effect.baseline_label, numbers.some(list, NAMED))
    end
  end
  local undecided = effect.outcome == "unclear"
  if not (clauses[2] or clauses[1] and not undecided and not (names[effect.outcome] or {})[1]) then return end
  effect.verdict = ("%s is %s. %s"):format(effect.label, table.concat(clauses, ", but "),
    undecided and ("No difference is shown%s."):format(effect.scope) or effect.verdict)
end

--- The arms that have a pass rate, from the highest down.
---@type fun(arms: table[]): integer[]
local function rank(arms)
  local order, rounded = {}, {}
  for i, arm in ipairs(arms) do
    if arm.pass_rate then order[#order + 1], rounded[i] = i, math.floor(arm.pass_rate * 1e9 + 0.5) end
  end
  table.sort(order, function(a, b) return rounded[a] > rounded[b] or rounded[a] == rounded[b] and a < b end)
  return order
end

--- The best arm against each of the others, in order of rank. Any of them might have been the one to beat, so each
--- p-value is multiplied by their number. But a verdict that a planned comparison has reached needs no more than that
--- comparison's own correction.
---@type fun(dataset: trialbox.Dataset, order: integer[], comparisons: trialbox.Contrast[]): trialbox.Contrast[]
local function plan_leads(dataset, order, comparisons)
  local arms, best, leads, planned = dataset.arms, order[1], {}, {}
  for _, each in ipairs(comparisons) do
    local rival = each.arm + 1 == best and each.baseline + 1 or each.baseline + 1 == best and each.arm + 1
    if rival and (each.outcome == "better" or each.outcome == "worse") then planned[rival] = each end
  end
  for place = 2, #order do
    local rival = order[place]
    local plan = planned[rival] or {}
    leads[place - 1] = { family = tostring(rival), pairs = { { before = rival, after = best } },
      selection = plan.holm_factor or #order - 1, planned_tests = plan.tests, field = #order,
      arm = best - 1, baseline = rival - 1, label = arms[best].label, baseline_label = arms[rival].label }
  end
  return leads
end

---@type fun(dataset: trialbox.Dataset, comparisons: trialbox.Contrast[]): trialbox.Contrast?
local function find_best(dataset, comparisons)
  local arms, order = dataset.arms, rank(dataset.arms)
  if not order[2] or arms[#arms].run > 0 then return nil end
  local leads = plan_leads(dataset, order, comparisons)
  local unbeaten, contenders, superior = nil, {}, nil
  for i, change in ipairs(contrasts.measure(dataset, leads, rates.PASS)) do
    if change.outcome ~= "better" then
      unbeaten, contenders[#contenders + 1] = unbeaten or leads[i], leads[i].baseline
    end
    superior = superior or change.outcome == "worse" and leads[i]
  end
  -- Of arms that tie for second place, the runner-up is one that is not beaten, if there is one.
  local is_second = unbeaten and arms[order[2]].pass_rate - arms[unbeaten.baseline + 1].pass_rate < 1e-9
  local best = is_second and unbeaten or leads[1]
  judge(dataset, { best }, word_lead)
  best.contenders, best.needed = contenders, nil
  if superior and superior ~= best then
    best.verdict = ("%s It does worse than %s on the tasks that both have."):format(best.verdict,
      superior.baseline_label)
  end
  local rate = arms[order[1]].pass_rate
  best.verdict = ("%s %s the highest pass rate, %s. It %s"):format(best.label,
    rate - arms[order[2]].pass_rate < 1e-9 and "shares" or "has", numbers.percent(rate),
    best.verdict:sub(#best.label + 2))
  return best
end

--- The summary's `comparisons`, `effects` and `best`, but for their scores.
---@type fun(dataset: trialbox.Dataset, baseline: integer): trialbox.Contrast[], trialbox.Contrast[], trialbox.Contrast?
function verdicts.make(dataset, baseline)
  local comparisons, effects = factors.plan(dataset.arms, baseline)
  judge(dataset, comparisons, word_verdict)
  for _, effect in ipairs(effects) do set_scope(effect, comparisons, dataset.arms) end
  judge(dataset, effects, word_verdict)
  contrasts.add_interactions(dataset, effects, rates.PASS)
  for _, effect in ipairs(effects) do
    word_opposites(effect, dataset.arms)
    if effect.interaction and effect.interaction.differs then
      effect.interaction.verdict = word_interaction(effect, dataset.arms)
    end
  end
  return comparisons, effects, find_best(dataset, comparisons)
end

return verdicts
