-- Grades by a test runner's JUnit report. It says what that one run shows, and leaves its tests in `trial.tests`,
-- for trialbox/verdict/ to compare with the task's controls.
local tb = require "trialbox"
local read_report = require "trialbox.junit"

-- The engine makes this folder anew for each run of a verifier.
local REPORT = "/dev/shm/trialbox/junit.xml"

-- Lists the reports at a path, in a folder or by a pattern. With a third argument it removes them.
local FIND_REPORTS = [[
[ -z "$3" ] || [ -d "$2" ] || rm -f -- "$2"
[ -e "$1" ] || exit 0
find "$1" -type f \( -path "$2" -o -path "$2/*.xml" \) -exec grep -q "<testsuite" {} \; \
  -print ${3:+-exec rm -f "{}" +}]]

---@class trialbox.TestRun
---@field cases? trialbox.TestCase[] nil if there is no whole report
---@field runner? string
---@field files? string[] those that the runner has collected, from the workspace
---@field data? string[] those that they read while they were collected
---@field patched? string[] parts of the runner that code in the workspace has replaced
---@field failure? string what the runner's driver has against this run
---@field listed? boolean only the tests of `must_pass` count
---@field unlisted? string a test of `must_pass` is not in a report that seems whole
---@field broken? string the runner had nothing to run

---@param sandbox trialbox.Sandbox
---@param report string
---@param remove boolean
---@return string[]
local function find_reports(sandbox, report, remove)
  local pattern = (report:find("^%.?/") and "" or "./") .. report:gsub("/+$", ""):gsub("%*%*/", "*")
  local folder = pattern:find("[*?[]") and pattern:match("^([^*?[]*)/") or pattern
  local found, paths = sandbox:run({ "sh", "-c", FIND_REPORTS, "sh", folder, pattern, remove and "remove" or "" },
    { quiet = true }), {}
  for path in found.stdout:gmatch("[^\n]+") do paths[#paths + 1] = path end
  table.sort(paths)
  return paths
end

---@param sandbox trialbox.Sandbox
---@param report string
---@return trialbox.TestCase[]?
local function read_cases(sandbox, report)
  local single, cases = sandbox:read(report), {}
  for _, path in ipairs(single and { report } or find_reports(sandbox, report, false)) do
    local more = read_report(single or sandbox:read(path) or "")
    if not more then return nil end
    table.move(more, 1, #more, #cases + 1, cases)
  end
  return cases[1] and cases or nil
end

--- A report that the runner has just written, wherever that is in the workspace.
---@param sandbox trialbox.Sandbox
---@return string?
local function find_new_report(sandbox)
  local script = 'find . -name "*.xml" -newer "$TRIALBOX_ANSWER" -exec grep -l "</testsuite>" {} +'
  return sandbox:run(script, { quiet = true }).stdout:match("[^\n]+")
end

--- The same for pytest's `tests/test_a.py::T::test_b[x]` and for JUnit's `tests.test_a.T::test_b[x]`.
---@param id string
---@return string
local function plain_id(id)
  local name, parameters = id:match("^([^[]*)(.*)$")
  return name:gsub("%.py::", "."):gsub("::", "."):gsub("[/#]", ".") .. parameters
end

--- The cases that `must_pass` names. One that is missing or skipped has failed.
---@param tests trialbox.TestRun
---@param ids string[]
---@return trialbox.TestCase[]
local function choose_listed(tests, ids)
  local by_id, chosen, whole = {}, {}, true
  for _, case in ipairs(tests.cases) do
    whole = whole and not (case.is_file and case.outcome ~= "passed")
    for _, key in ipairs { plain_id(case.id), plain_id(case.name) } do
      if not by_id[key] or by_id[key].outcome == "passed" then by_id[key] = case end
    end
  end
  for i, id in ipairs(ids) do
    local case = by_id[plain_id(id)]
    chosen[i] = { id = id, name = id, outcome = case and case.outcome == "passed" and "passed" or "failed" }
    if not case and whole and not tests.unlisted then
      tests.unlisted = "`must_pass` has a test that the runner does not: " .. id
    end
  end
  return chosen
end

---@param tests trialbox.TestRun
---@param status integer the runner's
---@param must_pass? string[]
---@return trialbox.Verdict
local function judge(tests, status, must_pass)
  local cases = must_pass and choose_listed(tests, must_pass) or tests.cases or {}
  local count, first = { passed = 0, failed = 0, skipped = 0 }, nil
  for _, case in ipairs(cases) do
    count[case.outcome] = count[case.outcome] + 1
    first = first or case.outcome == "failed" and case.id or nil
  end
  local reason = first and ("%d of %d tests failed, first %s"):format(count.failed, #cases, first)
    or tests.failure or count.passed == 0 and "no test ran"
    or status ~= 0 and not must_pass and ("the tests ended with status %d"):format(status) or nil
  return { passed = not reason, reason = reason,
    scores = { tests = count.passed / math.max(count.passed + count.failed, 1) } }
end

--- What knows more of one runner.
---@class trialbox.TestDriver
---@field prepare fun(trial: trialbox.Trial): string[], table the command's further arguments and variables
---@field finish fun(sandbox: trialbox.Sandbox, tests: trialbox.TestRun, report: string) adds what it has seen

---@param options trialbox.JunitOptions
---@param driver? trialbox.TestDriver
---@return trialbox.Verifier
return function(options, driver)
  tb.options("tb.graders.junit", options,
    { "run", "report", "must_pass", "files", "changes", "protect", "env", "time" })
  if not options.run then tb.fail("tb.graders.junit needs `run`, the command that runs the tests") end
  local command, report = options.run, options.report or REPORT
  local must_pass = options.must_pass and tb.join(options.must_pass)
  for _, id in ipairs(must_pass and (must_pass[1] and must_pass or { false }) or {}) do
    if type(id) ~= "string" then tb.fail("`must_pass` must list the ids of one or more tests") end
  end

  ---@type trialbox.Work
  local function grade(sandbox, trial)
    local more, env = nil, {}
    if driver then more, env = driver.prepare(trial) end
    if report ~= REPORT then find_reports(sandbox, report, true) end
    env.TRIALBOX_JUNIT = report
    local result = sandbox:run(more and tb.join(command, more) or command, { env = env })
    local tests = { cases = read_cases(sandbox, report), listed = must_pass ~= nil, files = {} }
    for _, case in ipairs(tests.cases or {}) do
      tests.files[#tests.files + 1] = case.file and case.file:gsub("^" .. trial.workdir:gsub("%p", "%%%0") .. "/", "")
    end
    if driver then driver.finish(sandbox, tests, report) end
    trial.tests = tests
    if tests.cases then return judge(tests, result.exit_code, must_pass) end
    local reason = ("the tests ended with status %d and reported none"):format(result.exit_code)
    if result.exit_code == 0 or result.exit_code == 125 then
      tests.broken = reason .. (result.stderr:find("%S") and ": " .. result.stderr:sub(-500):gsub("%s+$", "") or "")
    end
    local elsewhere = rawget(trial, "control") and report ~= REPORT and not tests.broken and find_new_report(sandbox)
    if elsewhere then tests.broken = ("the runner writes its report to %s, and not to %s"):format(elsewhere, report) end
    if result.exit_code >= 125 and result.exit_code <= 127 then error(reason, 0) end
    return { passed = false, reason = reason, scores = { tests = 0 } }
  end

  return { run = grade, test_grader = true, files = options.files, changes = options.changes, protect = options.protect,
    env = options.env, time = options.time }
end
