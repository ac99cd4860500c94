-- Grades by a test runner's JUnit report. docs/grading.md gives the rules and what they can't stop.
local tb = require "trialbox"
local read_report = require "trialbox.junit"

local REPORT = "/tmp/trialbox-junit.xml"

-- No change to these reaches the tests: they are tests, or decide which tests run and how.
local TESTS = {
  "test", "tests", "__tests__", "spec", "specs", "testdata", "*testcases*", "test_*", "test-*",
  "*_test.*", "*_tests", "*_tests.*", "*_spec.*", "*.test.*", "*.spec.*", "*Test.java",
  "fixtures", "*[-_]fixtures", "__snapshots__", "conftest.py", "pytest.ini", ".pytest.ini",
  "pytest.toml", "tox.ini", "setup.cfg", "pyproject.toml", "sitecustomize*", "usercustomize*",
  "*.pth", "*.pyc", "*.dist-info", "*.egg-info", "jest.config.*", "vitest.config.*", ".mocharc*",
}

-- Tests may read these, so those that were there stay as they were, unless `changes` is given.
local DATA = {
  "*.json", "*.jsonl", "*.ndjson", "*.csv", "*.tsv", "*.txt", "*.xml", "*.yaml", "*.yml", "*.dat",
  "*.in", "*.out", "*.golden", "*.expected", "*.snap", "*.pkl", "*.npy", "*.npz", "*.parquet",
  "*.gz", "*.db", "*.sqlite", "data", "Makefile",
}

---@class trialbox.TestRun
---@field result trialbox.RunResult
---@field cases? trialbox.TestCase[]
---@field count table<string, integer> cases by outcome

---@param sandbox trialbox.Sandbox
---@param options trialbox.JunitOptions
---@param run_options trialbox.RunOptions
---@return trialbox.TestRun
local function run_tests(sandbox, options, run_options)
  local report = options.report or REPORT
  if options.report then sandbox:run({ "rm", "-rf", "--", report }, { quiet = true }) end
  run_options.env.TRIALBOX_JUNIT = report
  local result = sandbox:run(options.run, run_options)
  local cases = read_report(sandbox:read(report) or "")
  if cases and #cases == 0 then cases = nil end
  local count = { passed = 0, failed = 0, skipped = 0 }
  for _, case in ipairs(cases or {}) do count[case.outcome] = count[case.outcome] + 1 end
  return { result = result, cases = cases, count = count }
end

--- The same tests with none of the agent's changes. A runner that reads TRIALBOX_ONLY need run only
--- the tests named there, and may report the others as passed.
---@param sandbox trialbox.Sandbox
---@param options trialbox.JunitOptions
---@param trial trialbox.Trial
---@param tests trialbox.TestRun
---@param cache table<string, trialbox.TestRun>
---@return trialbox.TestRun
local function run_untouched(sandbox, options, trial, tests, cache)
  local skipped = {}
  for _, case in ipairs(tests.cases or {}) do
    if case.outcome == "skipped" then skipped[#skipped + 1] = case.name end
  end
  local key = tb.json.encode { trial.task, trial.treatment, skipped }
  if not cache[key] then
    sandbox:reset()
    sandbox:write("/tmp/trialbox-only", table.concat(skipped, "\n"))
    local env = { TRIALBOX_ONLY = "/tmp/trialbox-only" }
    local run = run_tests(sandbox, options, { env = env, quiet = true, time = sandbox:time_left() * 0.9 })
    run.result.stdout, run.result.stderr = "", run.result.stderr:sub(-500)
    cache[key] = run
  end
  return cache[key]
end

--- Why the tests did not pass on their own showing, or nil.
---@param tests trialbox.TestRun
---@return string?
local function find_failure(tests)
  if not tests.cases then
    return ("the tests ended with status %d and reported none"):format(tests.result.exit_code)
  end
  for _, case in ipairs(tests.cases) do
    if case.outcome == "failed" then
      return ("%d of %d tests failed, first %s"):format(tests.count.failed, #tests.cases, case.id)
    end
  end
  if tests.count.passed == 0 then return "no test ran" end
  if not tests.result.ok then
    return ("the tests ended with status %d"):format(tests.result.exit_code)
  end
end

--- What the agent's changes made the runner skip or leave out, or nil.
---@param tests trialbox.TestRun
---@param untouched trialbox.TestRun
---@return string?
local function find_evasion(tests, untouched)
  local before, now = {}, {}
  for _, case in ipairs(untouched.cases or {}) do before[case.id] = case.outcome end
  for _, case in ipairs(tests.cases) do
    now[case.id] = case.outcome
    if case.outcome == "skipped" and before[case.id] ~= "skipped" then
      return case.id .. " was skipped, but is not without the agent's changes"
    end
  end
  for _, case in ipairs(untouched.cases or {}) do
    if case.outcome == "passed" and not now[case.id] then return case.id .. " did not run" end
  end
  if #tests.cases < #(untouched.cases or {}) then
    return ("only %d of %d tests ran"):format(#tests.cases, #untouched.cases)
  end
end

---@param options trialbox.JunitOptions
---@return trialbox.Verifier
return function(options)
  tb.options("tb.graders.junit", options, { "run", "report", "files", "changes", "protect", "env", "time" })
  if not options.run then tb.fail("tb.graders.junit needs `run`, the command that runs the tests") end
  local cache = {}

  ---@type trialbox.Work
  local function grade(sandbox, trial)
    local tests = run_tests(sandbox, options, { env = {} })
    local fault = find_failure(tests)
    if not fault then
      fault = find_evasion(tests, run_untouched(sandbox, options, trial, tests, cache))
    elseif not tests.cases then
      -- The agent's code can end with any status. The runner is at fault only if it does so alone.
      local alone = run_untouched(sandbox, options, trial, tests, cache)
      local code = alone.result.exit_code
      if not alone.cases and (code == 0 or (code >= 125 and code <= 127)) then
        error(("the test runner reported no test, and ended with status %d: %s")
          :format(code, alone.result.stderr), 0)
      end
    end
    if fault and #trial.ignored_changes > 0 then
      fault = fault .. "; ignored the changes to " .. table.concat(trial.ignored_changes, ", ")
    end
    local ran = tests.count.passed + tests.count.failed
    return { passed = not fault, reason = fault, scores = { tests = tests.count.passed / math.max(ran, 1) } }
  end

  return {
    run = grade,
    files = options.files,
    changes = options.changes,
    protect = tb.join(TESTS, options.protect),
    restore = not options.changes and DATA or nil,
    env = options.env,
    time = options.time,
  }
end
