-- Each arm's pass rate against its baseline's, and the verdict on that.
local numbers = require "trialbox.formats.lib.numbers"
local rates = require "trialbox.formats.lib.rates"
local statistics = require "trialbox.formats.statistics"

local DECIDED = { better = true, worse = true, same = true }
local MARGIN = statistics.MARGIN

local function names_of(arm)
  return ("%q %q %q"):format(arm.agent, arm.model, arm.treatment)
end

--- The baseline of each arm that has one. With two runs, an arm of the second is compared with the arm of the first
--- that has the same agent, model and treatment, if there is one.
---@type fun(arms: table[], baseline: integer): table<integer, integer>
local function pair_arms(arms, baseline)
  local baselines, of_first_run = {}, {}
  for i, arm in ipairs(arms) do
    if arm.run < arms[#arms].run then
      of_first_run[names_of(arm)] = i
    elseif i ~= baseline then
      baselines[i] = of_first_run[names_of(arm)] or baseline
    end
  end
  return baselines
end

--- `narrow` says that the test shows a difference although the interval includes 0.
---@type fun(comparison: table, unit: string, narrow: boolean): outcome: string, verdict: string
local function judge(comparison, unit, narrow)
  local after, before, difference = comparison.label, comparison.baseline_label, comparison.difference
  if comparison.tasks == 0 then return "unknown", after .. " and " .. before .. " have no graded task in common." end
  if comparison.p_holm < statistics.ALPHA then
    local outcome = difference > 0 and "better" or "worse"
    local scope = unit == "trial" and " on this task" or narrow and " on these tasks" or ""
    return outcome, ("%s is %s than %s%s."):format(after, outcome, before, scope)
  end
  if comparison.interval[1] > -MARGIN and comparison.interval[2] < MARGIN then
    return "same", ("%s is within %g points of %s."):format(after, MARGIN * 100, before)
  end
  local gap = math.abs(difference) < MARGIN and (" show a gap of %g points"):format(MARGIN * 100) or ""
  return "unclear", ("Too few %ss to tell %s from %s; about %s would%s."):format(unit == "trial" and "repeat" or unit,
    after, before, numbers.count(comparison.needed), gap)
end

--- "95% interval -3.0 to +9.5; p = 0.210"
---@type fun(comparison: table, tests: integer): string
local function word_certainty(comparison, tests)
  local p = numbers.p_value(comparison.p_holm)
  return ("95%% interval %s; p %s%s"):format(numbers.interval(numbers.points, comparison.interval),
    p:sub(1, 1) == "<" and "< " .. p:sub(2) or "= " .. p, tests > 1 and " after Holm's correction" or "")
end

---@type fun(comparison: table, unit: string, narrow: boolean): string
local function word_evidence(comparison, unit, narrow)
  local tasks = unit == "trial" and "this one task" or numbers.counted(comparison.tasks, "shared task")
  if unit == "cluster" then tasks = tasks .. " in " .. numbers.counted(comparison.units, "cluster") end
  return ("The pass rate differs by %s points on %s (%s).%s"):format(numbers.points(comparison.difference), tasks,
    comparison.certainty,
    narrow and unit ~= "trial" and " The interval includes 0, so this may not hold on other tasks." or "")
end

--- Each arm against its baseline on one metric, with a verdict. Their `arm` and `baseline` count from 0.
---@type fun(dataset: trialbox.Dataset, baselines: table<integer, integer>, metric: integer): table[]
local function compare(dataset, baselines, metric)
  local arms, comparisons, done, tests = dataset.arms, statistics.compare(metric, baselines), 0, 0
  for _, comparison in ipairs(comparisons) do tests = tests + (comparison.p_value and 1 or 0) end
  for i, arm in ipairs(arms) do
    if baselines[i] then
      done = done + 1
      local comparison = comparisons[done]
      local interval = comparison.interval
      local narrow = interval and comparison.p_holm < statistics.ALPHA and interval[1] <= 0 and interval[2] >= 0
      comparison.arm, comparison.baseline = i - 1, baselines[i] - 1
      comparison.label, comparison.baseline_label = arm.label, arms[baselines[i]].label
      comparison.outcome, comparison.verdict = judge(comparison, dataset.unit, narrow)
      comparison.certainty = word_certainty(comparison, tests)
      if comparison.tasks > 0 then comparison.evidence = word_evidence(comparison, dataset.unit, narrow) end
      if comparison.outcome ~= "unclear" then comparison.needed = nil end
    end
  end
  return comparisons
end

--- Says in a comparison's sentences where a stricter way of counting gives another answer.
---@type fun(comparison: table, stricter: table, words: string)
local function word_stricter(comparison, stricter, words)
  local opening = " " .. words:gsub("^.", string.upper) .. ", "
  local turns = stricter.outcome ~= comparison.outcome
  if turns then
    comparison.verdict = comparison.verdict .. (DECIDED[stricter.outcome] and opening .. stricter.verdict
      or DECIDED[comparison.outcome] and opening .. "that is not shown." or "")
  end
  if comparison.evidence and (turns or stricter.difference ~= comparison.difference) then
    comparison.evidence = ("%s%sit differs by %s points (%s)."):format(comparison.evidence, opening,
      numbers.points(stricter.difference), stricter.certainty)
  end
end

--- The summary's `comparisons`, but for their scores.
---@type fun(dataset: trialbox.Dataset, baseline: integer): table[]
local function make(dataset, baseline)
  local baselines = pair_arms(dataset.arms, baseline)
  local comparisons = compare(dataset, baselines, rates.PASS)
  for _, way in ipairs(rates.STRICTER) do
    local applies = false
    for _, arm in ipairs(dataset.arms) do applies = applies or rates.applies(arm, way) end
    for i, stricter in ipairs(applies and compare(dataset, baselines, way.metric) or comparisons) do
      comparisons[i][way.key] = stricter
      word_stricter(comparisons[i], stricter, way.words)
    end
  end
  return comparisons
end

return { make = make }
