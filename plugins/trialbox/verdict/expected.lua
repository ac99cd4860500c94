-- Whether a test grader's run has all the tests that its task's controls have.
local controls = require "trialbox.verdict.controls"
local run = require "trialbox.verdict.outcome"

local expected = {}

---@param case trialbox.TestCase
---@return string
local function key_of(case)
  return (case.file or "") .. "\0" .. case.id
end

---@param tests trialbox.TestRun
---@return table<string, trialbox.TestCase> by_id
---@return table<string, integer> variants how many distinct ones have passed, by the id without parameters
local function index(tests)
  local by_id, variants = {}, {}
  for _, case in ipairs(tests.cases or {}) do
    local key, base = key_of(case), case.id:match("^[^[]*")
    if not by_id[key] and case.outcome ~= "skipped" then variants[base] = (variants[base] or 0) + 1 end
    if not by_id[key] or by_id[key].outcome == "passed" then by_id[key] = case end
  end
  return by_id, variants
end

--- Tests that a control has run, and that this run has skipped or lacks.
---@param tests trialbox.TestRun
---@param control trialbox.TestRun
---@param name string the control's
---@param is_excused fun(case: trialbox.TestCase, is_replaced: boolean): any for one that this run lacks. It is
--- replaced if it has parameters, and as many ran with others.
---@return string?
local function find_lost(tests, control, name, is_excused)
  local now, variants = index(tests)
  local _, variants_before = index(control)
  for _, case in ipairs(control.cases or {}) do
    local found, base = now[key_of(case)], case.id:match("^[^[]*")
    if case.outcome ~= "skipped" and found and found.outcome == "skipped" and not case.not_run then
      return ("%s was skipped, but is not %s"):format(case.id, name)
    elseif case.outcome ~= "skipped" and not found and not case.is_file
      and not is_excused(case, base ~= case.id and (variants[base] or 0) >= (variants_before[base] or 0)) then
      return case.id .. " did not run"
    end
  end
end

--- Parameters may be drawn anew at each run, which a second run of the untouched start shows.
---@param grading trialbox.Grading
---@param case trialbox.TestCase
---@return boolean
local function has_fixed_parameters(grading, case)
  local again = controls.once(grading, "untouched_again", function() return run(grading, { control = "untouched" }) end)
  return index(again.tests or {})[key_of(case)] ~= nil
end

--- Why a run that has passed fails all the same; or else why to doubt it.
---@param grading trialbox.Grading
---@param tests trialbox.TestRun
---@return string? why
---@return string? doubt
function expected.compare(grading, tests)
  local solution, untouched = controls.solution(grading), controls.untouched(grading).tests or {}
  local solved = solution and solution.outcome.passed and solution.outcome.tests
  for _, name in ipairs(tests.patched or {}) do
    local known = "\0" .. table.concat((solved or untouched).patched or {}, "\0") .. "\0"
    if not known:find("\0" .. name .. "\0", 1, true) then return "the runner was patched: " .. name end
  end
  if tests.listed then return end
  if solution and solved then
    local before = index(untouched)
    return find_lost(tests, solved, "for the solution", function(case, is_replaced)
      return not before[key_of(case)] and (is_replaced or solution.has_tests)
    end)
  end
  local replaced
  local why = find_lost(tests, untouched, "without the agent's changes", function(case, is_replaced)
    replaced = replaced or is_replaced and case
    return is_replaced
  end)
  return why, not why and replaced and has_fixed_parameters(grading, replaced)
    and replaced.id .. " ran with other parameters than without the agent's changes" or nil
end

--- A test that `other` has and `tests` lack.
---@param tests trialbox.TestRun
---@param other trialbox.TestRun
---@return string?
function expected.find_further(tests, other)
  local now = index(tests)
  for key, case in next, (index(other)) do
    if not now[key] and not case.is_file then return case.id end
  end
end

return expected
