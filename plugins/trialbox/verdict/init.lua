-- Decides a trial's grade, from its verifier and from controls. docs/verdicts.md gives the rules.
--
-- The engine calls this module's function for each trial. Its other modules keep no state, since several
-- trials may load one at the same time, and most are loaded only when a trial needs them.

---@param name string
---@return any
local function part(name)
  return (require("trialbox.verdict." .. name))
end

---@param outcome trialbox.Outcome
---@param work trialbox.AgentWork
---@return trialbox.Grade
local function grade_of(outcome, work)
  local grade = { passed = outcome.passed, score = outcome.score, scores = outcome.scores, judged = outcome.judged,
    reason = outcome.reason, no_verdict = outcome.no_verdict, ignored_changes = work.ignored,
    ignored_reasons = work.ignored_reasons }
  if outcome.passed and outcome.opened_private and not work.grading.has_controls then
    grade.suspect = { "the verifier could reach its private folder only when the agent's processes could too" }
  end
  if outcome.no_verdict and (outcome.judge_failed or outcome.is_bug) then
    grade.error, grade.faulty = outcome.reason, outcome.is_bug
  end
  return grade
end

--- While a process of the agent's lives, some programs can't reach the verifier's private folder. So a verifier
--- that gave no verdict there gets the same files in a fresh sandbox.
---@param work trialbox.AgentWork
---@param outcome trialbox.Outcome
---@return trialbox.Outcome
local function try_without_processes(work, outcome)
  local grading = work.grading
  if not grading.verifier.private or outcome.processes == part("controls").untouched(grading, outcome).processes then
    return outcome
  end
  local fresh = part "outcome"(grading, { control = "all changes", changes = work:all() })
  return fresh.no_verdict and outcome or fresh
end

--- A trial that has changed nothing, or is the solution, is its task's control already. One whose verifier never
--- started may have had changes that could not be copied.
---@param work trialbox.AgentWork
---@param outcome trialbox.Outcome
local function serve_as_control(work, outcome)
  local grading, controls = work.grading, part "controls"
  local task = controls.of(grading)
  if grading.is_solution and task.solution == nil then
    task.solution = controls.describe_solution(work, outcome)
  elseif #work.changes == 0 and outcome.ready and not grading.has_answer and not grading.has_touched_files
    and type(grading.verifier.run) == "table" and grading.verifier.sandbox ~= "same" and not grading.is_solution then
    task.untouched = task.untouched or outcome
  end
end

---@param grading trialbox.Grading
---@return trialbox.Grade
return function(grading)
  local verifier, controls = grading.verifier, part "controls"
  local work, fresh = part "work"(grading), verifier.sandbox ~= "same"
  local controlled = grading.has_controls
  if fresh and #work.changes > 0 and not grading.is_solution then part("held").hold_back(work, controlled) end
  if grading.is_opened then return part "open"(work, controlled) end
  local outcome = grading.turn and require("trialbox.turns.grades").kept_outcome(grading)
    or part "outcome"(grading, { changes = work.changes })
  if not controlled or not controls.is_usable(outcome, grading) then return grade_of(outcome, work) end

  local software = fresh and #work:outside() > 0 and part("software").find(work)
  if software and not outcome.passed then outcome = part("software").try(work, software, outcome) end
  if not fresh and outcome.no_verdict then outcome = try_without_processes(work, outcome) end
  serve_as_control(work, outcome)
  local untouched = controls.untouched(grading, outcome)
  local grade = grade_of(outcome, work)
  grade.installed_software = software and true
  grade.passes_unchanged = untouched.passed and controls.is_usable(untouched, grading)
  if not untouched.passed then part("faults").add_to_grade(grade, work, outcome) end
  if grade.passed and not grade.error and not grading.is_solution
    and (#work.changes > 0 or not fresh or outcome.volume_tests) then
    grade.suspect, grading.unchecked = { "the checks of its changes did not come to their end" }, grade
    part("suspects").add_to_grade(grade, work, outcome)
  end
  if not grade.passed and outcome.tests and #work.ignored > 0 then
    grade.reason = ("%s; ignored the changes to %s"):format(grade.reason, table.concat(work.ignored, ", "))
  end
  return grade
end
