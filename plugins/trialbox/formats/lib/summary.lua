-- All that a report says, as the JSON that docs/results.md describes. The formats word their tables from it.
local branch = require "trialbox.formats.lib.branch"
local comparisons = require "trialbox.formats.lib.comparisons"
local failures = require "trialbox.formats.lib.failures"
local filters = require "trialbox.formats.lib.filters"
local friction = require "trialbox.formats.lib.friction"
local json = require "trialbox.formats.lib.json"
local numbers = require "trialbox.formats.lib.numbers"
local pass_rates = require "trialbox.formats.lib.pass_rates"
local provenance = require "trialbox.formats.lib.provenance"
local rates = require "trialbox.formats.lib.rates"
local statistics = require "trialbox.formats.statistics"

local SCORE = rates.SCORE

-- The keys of each kind of object, in the order in which they print.
local SUMMARY_KEYS = { "finding", "evidence", "findings", "warnings", "unit", "cluster", "tasks", "trials",
  "scores_differ", "arms", "effects", "comparisons", "best", "branch",
  "passes_unchanged", "solution_fails", "friction_groups", "friction", "filters", "runs" }
local ARM_KEYS = { "agent", "model", "treatment", "label", "run", "trials", "passed", "failed", "ungraded", "errors",
  "friction", "suspects", "no_verdict", "no_verdict_reason", "refusals", "cut_off", "tasks", "pass_rate", "interval",
  "stderr", "with_errors", "without_suspects", "pass_at_k", "pass_all_k", "tasks_at_k", "score", "scores", "seconds",
  "tokens", "cost", "failures" }
local RATE_KEYS = { "pass_rate", "interval", "stderr" }
local USAGE_KEYS = { "total", "per_trial", "per_success" }
local SCORE_KEYS = { "mean", "interval", "stderr", "trials", "judged" }

---@type fun(estimate: table, judged: boolean): table
local function describe_score(estimate, judged)
  estimate.judged = judged
  return json.pick(estimate, SCORE_KEYS)
end

--- Adds each arm's scores, and orders its keys. If no score says more than a pass, the pass rate stands for the score.
---@param dataset trialbox.Dataset
local function complete_arms(dataset)
  local names = json.keys(dataset.scores)
  for i, arm in ipairs(dataset.arms) do
    local rate = { mean = arm.pass_rate, interval = arm.interval, stderr = arm.stderr,
      trials = arm.passed + arm.failed }
    arm.score = describe_score(dataset.scored and statistics.estimate(SCORE, i) or rate, dataset.judged)
    arm.scores = json.pick({}, names)
    for number, name in ipairs(names) do
      arm.scores[name] = describe_score(statistics.estimate(SCORE + number, i), dataset.scores[name])
    end
    for _, kind in ipairs { "seconds", "tokens", "cost" } do arm[kind] = json.pick(arm[kind], USAGE_KEYS) end
    for _, key in ipairs { "pass_at_k", "pass_all_k", "tasks_at_k" } do json.list(arm[key]) end
    for _, way in ipairs(rates.STRICTER) do arm[way.key] = json.pick(arm[way.key], RATE_KEYS) end
    dataset.arms[i] = json.pick(arm, ARM_KEYS)
  end
end

--- The verdict that leads. Without any, the best pass rate.
---@type fun(summary: trialbox.Summary): finding: string, evidence: string?
local function find(summary)
  if summary.lead then return summary.lead.verdict, summary.lead.evidence end
  local arm
  for _, each in ipairs(summary.arms) do
    if each.pass_rate and (not arm or each.pass_rate > arm.pass_rate) then arm = each end
  end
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
  comparisons.complete(summary, dataset)
  json.list(summary.findings)
  summary.cluster, summary.tasks, summary.trials, summary.runs = dataset.cluster, dataset.tasks, 0, {}
  for _, arm in ipairs(summary.arms) do summary.trials = summary.trials + arm.trials end
  for i, run in ipairs(runs) do summary.runs[i] = provenance.of_run(run) end
  summary.passes_unchanged, summary.solution_fails = dataset.passes_unchanged, dataset.solution_fails
  summary.scores_differ = dataset.scores_differ
  summary.friction_groups, summary.friction = friction.rank(#summary.arms)
  summary.finding, summary.evidence = find(summary)
  branch.add_to_summary(summary, runs)
  if not runs[2] then return json.pick(summary, SUMMARY_KEYS) end
  summary.differences = provenance.differences(runs, dataset.unshared_tasks)
  return json.pick(summary, { "differences", "branches", table.unpack(SUMMARY_KEYS) })
end

return { make = make }
