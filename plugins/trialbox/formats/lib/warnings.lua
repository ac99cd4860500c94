-- The words of each warning. pass_rates.lua decides which of them apply.
local numbers = require "trialbox.formats.lib.numbers"
local statistics = require "trialbox.formats.statistics"

local UNEVEN_GAP = 0.1
local TASKS_NAMED = 10

local count, counted, percent = numbers.count, numbers.counted, numbers.percent
local warnings = {}

---@type fun(run: trialbox.Run, one_of_two: boolean): string
function warnings.unfinished(run, one_of_two)
  return ("%s has finished %s of %s. Verdicts hold only at the end."):format(one_of_two and run.folder or "The run",
    count(run.finished), counted(run.total, "trial"))
end

---@type fun(times: integer, run: trialbox.Run?, comparisons: table[]): string
function warnings.extended(times, run, comparisons)
  return ("%s was extended %s when results could already be seen.%s"):format(run and run.folder or "The run",
    times == 1 and "once" or count(times) .. " times",
    comparisons[1] and " The verdict and interval of each comparison that gained trials allow for that." or "")
end

---@type fun(errors: integer): string
function warnings.errors(errors)
  return counted(errors, "trial") .. " ended in an error. The pass rate and the scores leave errors out."
end

--- "3 of 7 trials of NAME". Several arms are taken together, and the report's table of failures has each.
---@type fun(arms: table[], part: string, whole: string, noun: string): string
local function share_of(arms, part, whole, noun)
  local some, all = 0, 0
  for _, arm in ipairs(arms) do some, all = some + arm[part], all + arm[whole] end
  return ("%s of %s of %s"):format(count(some), counted(all, noun), arms[2] and counted(#arms, "arm") or arms[1].label)
end

---@type fun(arms: table[]): string
function warnings.no_verdict(arms)
  local worst = arms[1]
  for _, arm in ipairs(arms) do worst = arm.no_verdict > worst.no_verdict and arm or worst end
  return "The verifier broke or gave no verdict in " .. share_of(arms, "no_verdict", "failed", "failure") ..
    (worst.no_verdict_reason == "" and "." or (arms[2] and ". A common reason: " or ". The commonest reason: ") ..
      worst.no_verdict_reason)
end

---@type fun(arms: table[], reason: string): string
function warnings.budget(arms, reason)
  local ended = "ended " .. share_of(arms, "stopped", "trials", "trial")
  local key, amount = reason:match("budget%.trial%.(%l+) is (%S+)$")
  if not key then return ("A budget %s."):format(ended) end
  local is_default = tonumber(amount) == require("trialbox.plan.default_budget")[key]
  return ("The %s `budget.trial.%s` = %s %s."):format(is_default and "default" or "limit", key, amount, ended)
end

---@type fun(arms: table[]): string
function warnings.refusals(arms)
  return ("A refusal by the model or its filter ended %s."):format(share_of(arms, "refusals", "trials", "trial"))
end

---@type fun(arms: table[]): string
function warnings.cut_off(arms)
  return ("A cut-off reply or a full context ended %s."):format(share_of(arms, "cut_off", "trials", "trial"))
end

---@type fun(suspects: integer): string
function warnings.suspects(suspects)
  return ("%s suspect. The pass rate and the scores include such passes; a row's `suspect` has the reasons."):format(
    suspects == 1 and "1 pass is" or count(suspects) .. " passes are")
end

---@type fun(found: { count: integer, tasks: string[] }): string
local function name_tasks(found)
  return numbers.some(found.tasks, TASKS_NAMED, found.count)
end

---@type fun(found: { count: integer, tasks: string[] }): string
function warnings.passes_unchanged(found)
  return ("The verifier of %s passes with no change, so a pass there shows nothing: %s."):format(
    counted(found.count, "task"), name_tasks(found))
end

---@type fun(found: { count: integer, tasks: string[] }): string
function warnings.solution_fails(found)
  return ("The solution of %s does not pass, so a failure there may not be the agent's: %s."):format(
    counted(found.count, "task"), name_tasks(found))
end

--- Takes the arms with the most and the least errors. A smaller gap than UNEVEN_GAP counts if it is significant even
--- as the widest among all pairs of arms.
---@param arms table[] some of which have errors
---@return string? warning nil if the errors fall evenly
function warnings.uneven_errors(arms)
  local shares, most, least, tried = {}, 0, 0, 0
  for i, arm in ipairs(arms) do
    if arm.trials > 0 then
      shares[i], tried = arm.errors / arm.trials, tried + 1
      if most == 0 or shares[i] > shares[most] then most = i end
      if least == 0 or shares[i] < shares[least] then least = i end
    end
  end
  local gap = shares[most] - shares[least]
  local p = statistics.test_proportions(arms[most].errors, arms[most].trials, arms[least].errors, arms[least].trials)
  if gap > UNEVEN_GAP - 1e-9 or (gap > 0 and p * tried * (tried - 1) / 2 < statistics.ALPHA) then
    return "Errors fall unevenly on the arms, which may bias the comparison: " ..
      ("%s of the trials of %s, but %s of those of %s."):format(percent(shares[most]), arms[most].label,
        percent(shares[least]), arms[least].label)
  end
end

function warnings.unshared_tasks()
  return "The arms were not all graded on the same tasks. " ..
    "A difference counts only the tasks that both of its arms have."
end

---@type fun(regraded: integer, arms: table[]): string
function warnings.regraded(regraded, arms)
  local graded, latest = 0, 0
  for _, arm in ipairs(arms) do
    graded, latest = graded + arm.passed + arm.failed, math.max(latest, arm.latest_grade)
  end
  return ("Graded again: %s of %s, up to grade %d. The latest grade counts."):format(count(regraded),
    counted(graded, "trial"), latest)
end

function warnings.judged()
  return "The score is model-judged, as is any pass or failure that rests on it."
end

---@type fun(dataset: trialbox.Dataset): string
function warnings.too_many_scores(dataset)
  local kept = 0
  for _ in pairs(dataset.scores) do kept = kept + 1 end
  return ("Only the first %d named scores are summed up here."):format(kept)
end

return warnings
