-- The table and verdicts that a run prints as it ends, which the full report shares. It is kept small, to load quickly.
local numbers = require "trialbox.formats.lib.numbers"
local pass_rates = require "trialbox.formats.lib.pass_rates"
local rates = require "trialbox.formats.lib.rates"
local section = require "trialbox.formats.lib.section"

local count, percent = numbers.count, numbers.percent
local brief = {}

--- A column for one of rates.STRICTER, which is shown if that changes some arm's rate.
---@type fun(title: string, key: string): trialbox.Column
local function stricter_column(title, key)
  return { title, "pass_rate", percent, within = key, optional = function(arm) return rates.differs(arm, key) end }
end

---@type trialbox.Column[]
brief.ARM_COLUMNS = {
  { "Arm", "label" }, { "Trials", "trials", count }, { "Passed", "passed", count },
  { "Suspect", "suspects", count, optional = true }, { "Failed", "failed", count },
  { "Ungraded", "ungraded", count, optional = true }, { "Errors", "errors", count }, { "Friction", "friction", count },
  { "Pass rate", "pass_rate", percent }, { "95% interval", "interval", percent, optional = true },
  stricter_column("Errors as failures", "with_errors"), stricter_column("Without suspects", "without_suspects"),
}

---@param summary trialbox.Summary
function brief.is_graded(summary)
  for _, arm in ipairs(summary.arms) do
    if arm.tasks > 0 then return true end
  end
  return false
end

---@type fun(lines: string[], verdict: string, evidence?: string)
function brief.add_verdict(lines, verdict, evidence)
  lines[#lines + 1] = evidence and verdict .. " " .. evidence or verdict
end

---@type fun(lines: string[], summary: trialbox.Summary)
function brief.add_warnings(lines, summary)
  for _, warning in ipairs(summary.warnings) do lines[#lines + 1] = "Note: " .. warning end
end

--- Says how to add the tasks or repeats that an unclear verdict asks for. A run that is unfinished may yet have them.
---@type fun(lines: string[], summary: trialbox.Summary)
function brief.add_advice(lines, summary)
  local needed = 0
  for _, comparison in ipairs(summary.comparisons) do needed = math.max(needed, comparison.needed or 0) end
  for _, run in ipairs(summary.runs) do
    if needed == 0 or run.finished < run.total then return end
  end
  lines[#lines + 1] = summary.unit == "trial" and ("To add repeats: trialbox extend DIR --trials %.0f"):format(needed)
    or "To add tasks, put them in the experiment, then: trialbox extend DIR"
end

---@param run trialbox.Run
local function print_arms(run)
  local summary = pass_rates.sum_up({ run }, 1)
  local arms = section.new("arms", nil, brief.ARM_COLUMNS, summary.arms)
  if summary.lead then brief.add_verdict(arms.lines, summary.lead.verdict, summary.lead.evidence) end
  table.move(summary.findings, 1, #summary.findings, #arms.lines + 1, arms.lines)
  brief.add_advice(arms.lines, summary)
  brief.add_warnings(arms.lines, summary)
  section.print(arms, math.maxinteger) -- names differ at their ends, so none is cut
end

--- `spent` is what the run has spent on models. Its `cost` is nil if a price was unknown.
---@param spent { calls: number, tokens: number, cost: number? }
---@param run trialbox.Run
function brief.print(_, _, spent, run)
  io.write "\n"
  if run.recorded "branch" then require("trialbox.formats.lib.branch").print_brief(run) else print_arms(run) end
  if run.recorded "replay" then require("trialbox.formats.lib.replay").print_divergences(run) end
  if spent.calls == 0 then return end
  io.write(("\nspent in all: %.0f call%s, %.0f tokens%s\n"):format(spent.calls, spent.calls == 1 and "" or "s",
    spent.tokens, spent.cost and (spent.cost < 1 and ", $%.4f" or ", $%.2f"):format(spent.cost) or ""))
end

return brief
