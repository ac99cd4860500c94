-- The part of a summary that the end of a run shows: pass rates, verdicts, and what to know before trusting them.
-- Compiling Lua is most of that table's cost, so a module that only some runs need is loaded when they do.
local rates = require "trialbox.formats.lib.rates"
local totals = require "trialbox.formats.lib.totals"

---@type fun(dataset: trialbox.Dataset, runs: trialbox.Run[], comparisons: table[]): string[]
local function list_warnings(dataset, runs, comparisons)
  local arms, warnings, errors, suspects, regraded, unshared = dataset.arms, {}, 0, 0, 0, false
  local function warn(name, ...) warnings[#warnings + 1] = require("trialbox.formats.lib.warnings")[name](...) end
  for _, arm in ipairs(arms) do
    errors, suspects, regraded = errors + arm.errors, suspects + arm.suspects, regraded + arm.regraded
  end
  for _, pair in ipairs(comparisons) do
    unshared = unshared or arms[pair.arm + 1].tasks + arms[pair.baseline + 1].tasks > 2 * pair.tasks
  end
  for _, run in ipairs(runs) do
    if run.finished < run.total then warn("unfinished", run, #runs > 1) end
  end
  for i, history in ipairs(dataset.histories) do
    if history.extended > 0 then warn("extended", history.extended, runs[2] and runs[i], comparisons) end
  end
  if errors > 0 then
    warn("errors", errors)
    warn("uneven_errors", arms)
  end
  for _, key in ipairs { "no_verdict", "refusals", "cut_off" } do
    local affected = {}
    for _, arm in ipairs(arms) do affected[#affected + 1] = arm[key] > 0 and arm or nil end
    if affected[1] then warn(key, affected) end
  end
  local budgets = {} -- by reason, and in order
  for _, arm in ipairs(arms) do
    for _, stop in ipairs(arm.budget_stops) do
      if not budgets[stop.reason] then budgets[#budgets + 1], budgets[stop.reason] = stop.reason, {} end
      table.insert(budgets[stop.reason], { label = arm.label, trials = arm.trials, stopped = stop.trials })
    end
  end
  for _, reason in ipairs(budgets) do warn("budget", budgets[reason], reason) end
  if suspects > 0 then warn("suspects", suspects) end
  if dataset.passes_unchanged.count > 0 then warn("passes_unchanged", dataset.passes_unchanged) end
  if dataset.solution_fails.count > 0 then warn("solution_fails", dataset.solution_fails) end
  if unshared then warn "unshared_tasks" end
  if regraded > 0 then warn("regraded", regraded, arms) end
  if dataset.judged then warn "judged" end
  if dataset.too_many_scores then warn("too_many_scores", dataset) end
  return warnings
end

---@param runs trialbox.Run[]
---@param baseline integer
---@return trialbox.Summary
---@return trialbox.Dataset
local function sum_up(runs, baseline)
  local dataset = require("trialbox.formats.lib.dataset").read()
  rates.add(dataset.arms)
  for i, arm in ipairs(dataset.arms) do totals.add(arm, runs[1].trials(i)) end
  dataset.histories = {}
  for i, run in ipairs(runs) do
    dataset.histories[i] = run.recorded "extensions" and require("trialbox.formats.lib.looks").history(run)
      or { extended = 0, redone = 0 }
  end
  local summary = { unit = dataset.unit, arms = dataset.arms, runs = runs, comparisons = {}, effects = {},
    findings = {} }
  if dataset.arms[2] then
    local verdicts = require "trialbox.formats.lib.verdicts"
    summary.comparisons, summary.effects, summary.best = verdicts.make(dataset, baseline)
    summary.lead, summary.findings = require("trialbox.formats.lib.findings").make(summary)
  end
  summary.warnings = list_warnings(dataset, runs, summary.comparisons)
  return summary, dataset
end

return { sum_up = sum_up }
