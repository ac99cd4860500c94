-- From the grades of a task's turns to the trial's. docs/turns.md gives the rules.
local values = require "trialbox.plan.values"

local OUTCOMES, GRADES = "trialbox.outcomes", "trialbox.grades"
local REASON_MAX = 1000

---@class trialbox.GradedTurns
---@field turns table[] as in the trial's spec
---@field grades table<string, trialbox.Grade> by the turn's id
---@field results? table[] the row's `turns` so far, for those that were begun
---@field rule? "mean"|"last"

local grades = {}

--- Why no turn may follow one with this verdict, or nil.
---@param turn table
---@param verdict trialbox.Grade|trialbox.Outcome
---@return string?
local function find_shortfall(turn, verdict)
  if turn.min_score and (verdict.score or 0) < turn.min_score then
    return ("its score of %g is below %g"):format(verdict.score or 0, turn.min_score)
  end
  local first
  for name, least in next, turn.min_scores or {} do
    if ((verdict.scores or {})[name] or -math.huge) < least and not (first and first < name) then first = name end
  end
  return first and ('its score "%s" is missing or below %g'):format(first, turn.min_scores[first])
end

--- Runs a verifier in the agent's sandbox, and keeps the outcome for `kept_outcome`. Returns whether the next turn may
--- follow. Where it gave no verdict, a control may still get one.
---@param grading trialbox.Grading
---@param turn table
---@return boolean
function grades.verify_in_place(grading, turn)
  local work = require "trialbox.verdict.work"(grading)
  local outcome = require "trialbox.verdict.outcome"(grading, { changes = work.changes })
  grading.trial[OUTCOMES] = grading.trial[OUTCOMES] or {}
  grading.trial[OUTCOMES][grading.turn] = outcome
  return outcome.no_verdict or not find_shortfall(turn, outcome)
end

---@param grading trialbox.Grading
---@return trialbox.Outcome?
function grades.kept_outcome(grading)
  return (grading.trial[OUTCOMES] or {})[grading.turn]
end

--- Keeps a turn's grade for `combine`, and returns whether later turns count.
---@param grading trialbox.Grading
---@param graded { turn: table, grade: trialbox.Grade }
---@return boolean
function grades.keep(grading, graded)
  local kept = grading.trial[GRADES] or {}
  grading.trial[GRADES], kept[graded.turn.id] = kept, graded.grade
  return not find_shortfall(graded.turn, graded.grade)
end

--- The grades of the turns that have a verifier, up to one that misses its least score. Fills in `all.results`.
---@param all trialbox.GradedTurns
---@return table[]
local function list_counted(all)
  local counted, missed = {}, nil
  for i, turn in ipairs(all.turns) do
    local result = all.results[i] or { id = turn.id }
    all.results[i], result.status = result, "ungraded"
    if turn.verify and not missed then
      ---@type any
      local grade = all.grades[turn.id] or { score = 0, reason = result.reason or "it was not reached" }
      missed = all.grades[turn.id] and find_shortfall(turn, grade)
      grade.id, grade.passed = turn.id, grade.passed and not missed or false
      grade.reason = grade.reason or missed
      result.status = grade.error and "error" or grade.passed and "passed" or "failed"
      result.score, result.scores = grade.score, grade.scores and next(grade.scores) and grade.scores or nil
      result.reason = grade.reason and grade.reason:sub(1, REASON_MAX)
      counted[#counted + 1] = grade
    end
  end
  return counted
end

local function about(grade, text)
  local named = "turn " .. grade.id .. ": "
  return text:sub(1, #named) == named and text or named .. text
end

--- The first fault of a verifier that is certain is the trial's, and so are the symptoms of all.
local function add_faults(whole, counted)
  for _, grade in ipairs(counted) do
    if grade.error and not whole.error then
      whole.error, whole.faulty, whole.lasting = about(grade, grade.error), grade.faulty, grade.lasting
    end
    for _, symptom in ipairs(grade.symptoms or {}) do
      symptom.error = about(grade, symptom.error)
      table.insert(whole.symptoms, symptom)
    end
  end
end

--- A path keeps the reason of the first turn that held it back.
local function add_held_back(whole, grade)
  for i, path in ipairs(grade.ignored_changes or {}) do
    whole.ignored_changes = values.union(whole.ignored_changes, { path })
    local last = #whole.ignored_changes
    whole.ignored_reasons[last] = whole.ignored_reasons[last] or grade.ignored_reasons[i]
  end
end

---@param grading trialbox.Grading
---@param all trialbox.GradedTurns
---@return { grade: trialbox.Grade, results: table[] }
function grades.combine(grading, all)
  all.grades, all.results = grading.trial[GRADES] or {}, all.results or {}
  local counted = list_counted(all)
  local whole = { passed = true, passes_unchanged = true, score = 0, scores = {}, suspect = {}, symptoms = {},
    ignored_changes = {}, ignored_reasons = {} }
  add_faults(whole, counted)
  if all.rule == "last" then counted = { counted[#counted] } end
  for _, grade in ipairs(counted) do
    whole.score = whole.score + (grade.score or 0)
    for name, score in next, grade.scores or {} do whole.scores[name] = (whole.scores[name] or 0) + score end
    for _, doubt in ipairs(grade.suspect or {}) do table.insert(whole.suspect, about(grade, doubt)) end
    whole.judged = values.union(whole.judged, grade.judged or {})
    add_held_back(whole, grade)
    whole.passes_unchanged = whole.passes_unchanged and grade.passes_unchanged
    whole.solution_fails = whole.solution_fails or grade.solution_fails
    if whole.passed and not grade.passed then
      whole.passed, whole.no_verdict, whole.reason = false, grade.no_verdict, about(grade, grade.reason or "it failed")
    end
  end
  whole.score, whole.suspect = whole.score / #counted, whole.passed and whole.suspect or nil
  for name, sum in next, whole.scores do whole.scores[name] = sum / #counted end
  return { grade = whole, results = all.results }
end

return grades
