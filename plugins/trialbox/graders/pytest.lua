local tb = require "trialbox"

local DRIVER = tb.read(tb.built_in .. "/trialbox/graders/run_pytest.py")
local IGNORED_MAX = 500

local driver = {}

---@param trial trialbox.Trial
---@return string[], table<string, string>
function driver.prepare(trial)
  local args = {}
  for i, path in ipairs(rawget(trial, "new_tests") or {}) do
    args[i] = i <= IGNORED_MAX and "--ignore=" .. path or nil
  end
  return args, { TRIALBOX_PYTEST = rawget(trial, "control") or "" }
end

---@param value any
---@return string[]
local function texts(value)
  local list = {}
  for _, item in ipairs(type(value) == "table" and value or {}) do list[#list + 1] = tostring(item) end
  return list
end

--- Reads what run_pytest.py has noted, and takes its planted test out of the cases.
---@param sandbox trialbox.Sandbox
---@param tests trialbox.TestRun
---@param report string
function driver.finish(sandbox, tests, report)
  local notes = tb.json.decode(sandbox:read(report .. ".json") or "")
  notes = type(notes) == "table" and notes or {}
  tests.runner = "pytest"
  tests.files, tests.data, tests.patched = texts(notes.files), texts(notes.data), texts(notes.patched)
  local cases, not_run, planted = {}, {}, nil
  for _, name in ipairs(texts(notes.not_run)) do not_run[name] = true end
  for _, case in ipairs(tests.cases or {}) do
    case.not_run = not_run[case.name]
    if case.name == notes.planted then planted = planted or case else cases[#cases + 1] = case end
  end
  tests.cases = cases[1] and cases
  if planted and planted.outcome == "passed" then
    tests.failure = "the runner was patched or its report forged: a planted test that must fail has passed"
  elseif not notes.finished then
    tests.failure = "the runner was ended early"
  elseif notes.planted and not planted then
    tests.failure = "the runner was ended early or its report forged: a planted test is not in it"
  end
end

--- Grades by pytest, under the rules of tb.graders.junit.
---@param options? trialbox.PytestOptions
---@return trialbox.Verifier
return function(options)
  options = tb.options("tb.graders.pytest", options or {},
    { "args", "python", "must_pass", "files", "changes", "protect", "env", "time" })
  return require "trialbox.graders.junit"({
    run = tb.join({ options.python or "python3", "-c", DRIVER }, options.args),
    must_pass = options.must_pass,
    files = options.files,
    changes = options.changes,
    protect = options.protect,
    env = options.env,
    time = options.time,
  }, driver)
end
