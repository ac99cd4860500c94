-- Whether a test grader's run has all the tests that its task's controls have.
local expected = {}

---@param tests trialbox.TestRun
---@return table<string, trialbox.TestCase> by_id
---@return table<string, integer> variants how many distinct ones have passed, by the id without parameters
local function index(tests)
  local by_id, variants = {}, {}
  for _, case in ipairs(tests.cases or {}) do
    local key, base = (case.file or "") .. "\0" .. case.id, case.id:match("^[^[]*")
    if not by_id[key] and case.outcome ~= "skipped" then variants[base] = (variants[base] or 0) + 1 end
    if not by_id[key] or by_id[key].outcome == "passed" then by_id[key] = case end
  end
  return by_id, variants
end

--- The first test that `control` has run and `tests` have not.
---@param tests trialbox.TestRun
---@param control trialbox.TestRun
---@param stable? table<string, trialbox.TestCase> the ids that are known not to vary with the work
---@return string? why
---@return string? doubt
local function find_lost(tests, control, stable)
  local now, variants = index(tests)
  local _, variants_before = index(control)
  local doubt
  for _, case in ipairs(control.cases or {}) do
    local key, base = (case.file or "") .. "\0" .. case.id, case.id:match("^[^[]*")
    local found = now[key]
    if found and found.outcome == "skipped" and case.outcome ~= "skipped" and not case.not_run then
      return ("%s was skipped, but is not %s"):format(case.id, stable and "for the solution" or "without the agent's changes")
    elseif not found and case.outcome ~= "skipped" and not case.is_file then
      -- Parameters may come from the source, or differ at each run.
      if base == case.id or (variants[base] or 0) < variants_before[base] or stable and stable[key] then
        return case.id .. " did not run"
      end
      doubt = not stable and case.id .. " ran with other parameters than without the agent's changes" or nil
    end
  end
  return nil, doubt
end

--- Why a run that has passed fails all the same; or else why to doubt it.
---@param tests trialbox.TestRun
---@param untouched? trialbox.TestRun
---@param solution? trialbox.TestRun one that has passed
---@return string? why
---@return string? doubt
function expected.compare(tests, untouched, solution)
  for _, name in ipairs(tests.patched or {}) do
    local known = "\0" .. table.concat((solution or untouched or {}).patched or {}, "\0") .. "\0"
    if not known:find("\0" .. name .. "\0", 1, true) then return "the runner was patched: " .. name end
  end
  if tests.listed then return end
  if solution then return find_lost(tests, solution, (index(untouched or {}))) end
  return find_lost(tests, untouched or {})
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
