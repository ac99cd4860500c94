-- All that a report says, as the JSON that docs/results.md describes. The formats word their tables from it.
local failures = require "trialbox.formats.lib.failures"
local filters = require "trialbox.formats.lib.filters"
local json = require "trialbox.formats.lib.json"
local numbers = require "trialbox.formats.lib.numbers"
local pass_rates = require "trialbox.formats.lib.pass_rates"
local provenance = require "trialbox.formats.lib.provenance"
local rates = require "trialbox.formats.lib.rates"
local statistics = require "trialbox.formats.statistics"

local SCORE = 4 -- the metric; the named scores follow it

-- The keys of each kind of object, in the order in which they print.
local SUMMARY_KEYS = { "finding", "evidence", "warnings", "unit", "cluster", "tasks", "trials", "arms", "comparisons",
  "passes_unchanged", "solution_fails", "friction_groups", "friction", "filters", "runs" }
local ARM_KEYS = { "agent", "model", "treatment", "label", "run", "trials", "passed", "failed", "ungraded", "errors",
  "friction", "suspects", "no_verdict", "no_verdict_reason", "refusals", "cut_off", "tasks", "pass_rate", "interval",
  "stderr", "with_errors", "without_suspects", "pass_at_k", "pass_all_k", "tasks_at_k", "score", "scores", "seconds",
  "tokens", "cost", "failures" }
local RATE_KEYS = { "pass_rate", "interval", "stderr" }
local SCORE_KEYS = { "mean", "interval", "stderr", "judged" }
local COMPARISON_KEYS = { "arm", "baseline", "label", "baseline_label", "tasks", "wins", "losses", "difference",
  "interval", "stderr", "p_value", "p_method", "p_holm", "outcome", "needed", "verdict", "evidence", "with_errors",
  "without_suspects", "scores", "score" }
local CHANGE_KEYS = { "tasks", "wins", "losses", "difference", "interval", "stderr", "p_value", "p_method", "p_holm" }
local STRICTER_CHANGE_KEYS = { "outcome", table.unpack(CHANGE_KEYS) }

---@type fun(estimate: table, judged: boolean): table
local function describe_score(estimate, judged)
  estimate.judged = judged
  return json.pick(estimate, SCORE_KEYS)
end

--- Adds each arm's scores and usage. If no score says more than a pass, the pass rate stands for the score.
---@param dataset trialbox.Dataset
local function complete_arms(dataset)
  local names = json.keys(dataset.scores)
  for i, arm in ipairs(dataset.arms) do
    local rate = { mean = arm.pass_rate, interval = arm.interval, stderr = arm.stderr }
    arm.score = describe_score(dataset.scored and statistics.estimate(SCORE, i) or rate, dataset.judged)
    arm.scores = json.pick({}, names)
    for number, name in ipairs(names) do
      arm.scores[name] = describe_score(statistics.estimate(SCORE + number, i), dataset.scores[name])
    end
    for _, kind in ipairs { "seconds", "tokens", "cost" } do arm[kind] = statistics.usage(i, kind) end
    for _, way in ipairs(rates.STRICTER) do arm[way.key] = json.pick(arm[way.key], RATE_KEYS) end
    dataset.arms[i] = json.pick(arm, ARM_KEYS)
  end
end

--- Adds the changes in the scores to each comparison.
---@type fun(comparisons: table[], dataset: trialbox.Dataset)
local function complete_comparisons(comparisons, dataset)
  local names, baselines = json.keys(dataset.scores), {}
  for _, comparison in ipairs(comparisons) do
    baselines[comparison.arm + 1] = comparison.baseline + 1
    for _, way in ipairs(rates.STRICTER) do
      comparison[way.key] = json.pick(comparison[way.key], STRICTER_CHANGE_KEYS)
    end
  end
  for i, change in ipairs(dataset.scored and statistics.compare(SCORE, baselines) or comparisons) do
    comparisons[i] = json.pick(comparisons[i], COMPARISON_KEYS)
    comparisons[i].score, comparisons[i].scores = json.pick(change, CHANGE_KEYS), json.pick({}, names)
  end
  for number, name in ipairs(names) do
    for i, change in ipairs(statistics.compare(SCORE + number, baselines)) do
      comparisons[i].scores[name] = json.pick(change, CHANGE_KEYS)
    end
  end
end

--- The first of the items with the greatest weight. One whose weight is nil is passed over.
---@type fun(items: table[], weight_of: fun(item: table): number?): table?
local function heaviest(items, weight_of)
  local best
  for _, item in ipairs(items) do
    if weight_of(item) and (not best or weight_of(item) > weight_of(best)) then best = item end
  end
  return best
end

--- The verdict of most weight: a significant one, and then the largest. Without any, the best pass rate.
---@type fun(summary: trialbox.Summary): finding: string, evidence: string?
local function find(summary)
  local comparison = heaviest(summary.comparisons, function(each)
    return each.difference and (each.p_holm < statistics.ALPHA and 2 or 0) + math.abs(each.difference)
  end)
  if comparison then return comparison.verdict, comparison.evidence end
  local arm = heaviest(summary.arms, function(each) return each.pass_rate end)
  if not arm then
    return summary.trials > 0 and "No trial was graded, so there is no pass rate." or "No trial has finished yet."
  end
  local rate = numbers.percent(arm.pass_rate)
  for _, way in ipairs(rates.STRICTER) do
    if rates.differs(arm, way.key) then
      rate = ("%s, or %s %s"):format(rate, numbers.percent(arm[way.key].pass_rate), way.words)
    end
  end
  return ("%s has a pass rate of %s."):format(arm.label, rate),
    ("The 95%% interval is %s, from %s on %s."):format(numbers.interval(numbers.percent, arm.interval),
      numbers.counted(arm.passed + arm.failed, "graded trial"), numbers.counted(arm.tasks, "task"))
end

---@param runs trialbox.Run[]
---@param baseline integer the arm that the others are compared with
---@return trialbox.Summary
local function make(runs, baseline)
  local summary, dataset = pass_rates.sum_up(runs, baseline)
  json.list(summary.warnings)
  summary.filters = runs[1].filters
  if summary.filters then table.insert(summary.warnings, 1, filters.describe(summary.filters)) end
  for i, arm in ipairs(dataset.arms) do arm.failures = failures.of_arm(runs[1], i) end
  complete_arms(dataset)
  complete_comparisons(json.list(summary.comparisons), dataset)
  summary.cluster, summary.tasks, summary.trials, summary.runs = dataset.cluster, dataset.tasks, 0, {}
  for _, arm in ipairs(summary.arms) do summary.trials = summary.trials + arm.trials end
  for i, run in ipairs(runs) do summary.runs[i] = provenance.of_run(run) end
  summary.passes_unchanged, summary.solution_fails = dataset.passes_unchanged, dataset.solution_fails
  summary.friction_groups, summary.friction = statistics.friction()
  summary.finding, summary.evidence = find(summary)
  if not runs[2] then return json.pick(summary, SUMMARY_KEYS) end
  summary.differences = provenance.differences(runs, dataset.unshared_tasks)
  return json.pick(summary, { "differences", table.unpack(SUMMARY_KEYS) })
end

return { make = make }
