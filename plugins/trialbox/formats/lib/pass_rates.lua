-- The part of a summary that the end of a run shows: pass rates, verdicts, and what to know before trusting them.
local numbers = require "trialbox.formats.lib.numbers"
local statistics = require "trialbox.formats.statistics"

local PASS = 1 -- the metric
local count, counted = numbers.count, numbers.counted

---@type fun(arms: table[], comparisons: table[]): boolean
local function has_unshared_tasks(arms, comparisons)
  for _, comparison in ipairs(comparisons) do
    if arms[comparison.arm + 1].tasks + arms[comparison.baseline + 1].tasks > 2 * comparison.tasks then return true end
  end
  return false
end

---@type fun(dataset: trialbox.Dataset, runs: trialbox.Run[], comparisons: table[]): string[]
local function list_warnings(dataset, runs, comparisons)
  local warnings, errors, graded = {}, 0, 0
  local function warn(format, ...) warnings[#warnings + 1] = format:format(...) end
  for _, arm in ipairs(dataset.arms) do errors, graded = errors + arm.errors, graded + arm.passed + arm.failed end

  for _, run in ipairs(runs) do
    if run.finished < run.total then
      warn("%s has finished %s of %s. Verdicts hold only at the end.", runs[2] and run.folder or "The run",
        count(run.finished), counted(run.total, "trial"))
    end
  end
  if errors > 0 then
    warn("%s ended in an error. Errors count in no rate or score.", counted(errors, "trial"))
    warnings[#warnings + 1] = require("trialbox.formats.lib.uneven_errors")(dataset.arms)
  end
  if has_unshared_tasks(dataset.arms, comparisons) then
    warn("The arms were not all graded on the same tasks. " ..
      "A difference counts only the tasks that both of its arms have.")
  end
  if dataset.regraded > 0 then
    warn("Graded again: %s of %s, up to grade %d. The latest grade counts.", count(dataset.regraded),
      counted(graded, "trial"), dataset.latest_grade)
  end
  if dataset.judged then warn "The score is model-judged, as is any pass or failure that rests on it." end
  if dataset.too_many_scores then
    warn("Only the first %d named scores are summed up here.",
      #require("trialbox.formats.lib.json").keys(dataset.scores))
  end
  return warnings
end

--- Modules that only some runs need are loaded when they do.
---@param runs trialbox.Run[]
---@param baseline integer
---@return trialbox.Summary
---@return trialbox.Dataset
local function sum_up(runs, baseline)
  local dataset = require("trialbox.formats.lib.dataset").read()
  for i, arm in ipairs(dataset.arms) do
    local rate = statistics.estimate(PASS, i)
    arm.pass_rate, arm.interval, arm.stderr = rate.mean, rate.interval, rate.stderr
    arm.pass_at_k, arm.pass_all_k, arm.tasks_at_k = statistics.pass_at_k(i)
    arm.tasks = arm.tasks_at_k[1] or 0
  end
  local comparisons = dataset.arms[2] and require("trialbox.formats.lib.verdicts").make(dataset, baseline) or {}
  return { unit = dataset.unit, arms = dataset.arms, comparisons = comparisons, runs = runs,
    warnings = list_warnings(dataset, runs, comparisons) }, dataset
end

return { sum_up = sum_up }
