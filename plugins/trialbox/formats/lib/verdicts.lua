-- Each arm's pass rate against its baseline's, and the verdict on that.
local numbers = require "trialbox.formats.lib.numbers"
local statistics = require "trialbox.formats.statistics"

local PASS = 1 -- the metric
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

---@type fun(comparison: table, unit: string, narrow: boolean, tests: integer): string
local function word_evidence(comparison, unit, narrow, tests)
  local tasks = unit == "trial" and "this one task" or numbers.counted(comparison.tasks, "shared task")
  if unit == "cluster" then tasks = tasks .. " in " .. numbers.counted(comparison.units, "cluster") end
  local p = numbers.p_value(comparison.p_holm)
  return ("The pass rate differs by %s points on %s (95%% interval %s; p %s%s).%s"):format(
    numbers.points(comparison.difference), tasks, numbers.interval(numbers.points, comparison.interval),
    p:sub(1, 1) == "<" and "< " .. p:sub(2) or "= " .. p, tests > 1 and " after Holm's correction" or "",
    narrow and unit ~= "trial" and " The interval includes 0, so this may not hold on other tasks." or "")
end

--- The summary's `comparisons`, but for their scores. Their `arm` and `baseline` count from 0.
---@type fun(dataset: trialbox.Dataset, baseline: integer): table[]
local function make(dataset, baseline)
  local arms, baselines = dataset.arms, pair_arms(dataset.arms, baseline)
  local comparisons, done, tests = statistics.compare(PASS, baselines), 0, 0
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
      if comparison.tasks > 0 then comparison.evidence = word_evidence(comparison, dataset.unit, narrow, tests) end
      if comparison.outcome ~= "unclear" then comparison.needed = nil end
    end
  end
  return comparisons
end

return { make = make }
