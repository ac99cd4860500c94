-- Tells an agent's changes to tests from its changes to source.
--
-- The task's `changes` and `protect` have decided first. Then what the solution touches is source. Of the rest,
-- tests are what the runner has collected in the task's controls, with its folders and its data. Where the
-- runner does not say, they are files that are named as tests and have tests in them.
local controls = require "trialbox.verdict.controls"
local paths = require "trialbox.verdict.paths"

local held = {}

local TEST_CODE = { "def test", "TestCase", "%f[%w]test%s*%(", "%f[%w]it%s*%(?%s*['\"`]", "describe", "@[tT]est",
  "func Test", "#%[test%]", "[aA]ssert", "expect", "TEST%w*%(", "int main", "FAIL" }

---@param path string
---@param old string its text at the start
---@return boolean
local function had_tests(path, old)
  for _, pattern in ipairs(TEST_CODE) do
    if old:find(pattern) then return true end
  end
  return old == "" or not path:find("%.%a+$") or path:find("%.[bs]a?s?h$") ~= nil
end

--- Whether a file outside the workspace was a test or a test's data. Out there, a name such as "test" or "test.db"
--- may well be a database's.
---@param path string
---@param old string its text at the start
---@return boolean
function held.was_test(path, old)
  return paths.is_test_data_name(path) or paths.may_be_test(path) and had_tests(path, old)
    or paths.find_folder(path, function(name) return name == "tests" or paths.is_test_data_folder(name) end) ~= nil
end

--- A folder that is named for tests may be a library's helpers for its users' tests. It is not if it stands at
--- the top, or has tests in it.
---@param work trialbox.AgentWork
---@param folder string
---@return boolean
local function holds_tests(work, folder)
  if not folder:gsub("^src/", ""):find("/") then return next(work:start_folder(folder)) ~= nil end
  for name in next, work:start_folder(folder) do
    if paths.is_test_name(name) then return true end
  end
  return false
end

--- Returns a function that tells whether a change is to the task's tests or their data.
---@param work trialbox.AgentWork
---@return fun(change: trialbox.Change): boolean
function held.find_tests(work)
  local task, files, folders = controls.of(work.grading), {}, {}
  for _, control in pairs { task.untouched, task.solution and task.solution.outcome or nil } do
    for _, path in ipairs(control.tests and control.tests.files or {}) do
      files[path], folders[paths.find_folder(path, paths.is_test_folder) or ""] = true, true
    end
    for _, path in ipairs(control.tests and control.tests.data or {}) do
      files[path] = files[path] or paths.is_data(path)
    end
  end
  local collected = next(files) ~= nil
  local function is_of_tests(name, folder)
    if folders[folder] == nil then
      folders[folder] = not collected and paths.is_test_folder(name) and holds_tests(work, folder)
        -- Django's and others' source has `fixtures` too, within a package.
        or paths.is_test_data_folder(name) and not (name == "fixtures" and folder:find("/"))
        and next(work:start_folder(folder)) ~= nil
    end
    return folders[folder]
  end
  return function(change)
    local path = change.path
    if change.outside then
      return change.existed and not paths.is_dependency(path) and held.was_test(path, select(2, work:read(change)))
    end
    if files[path] or paths.find_folder(change.kind == "f" and path or path .. "/", is_of_tests) then return true end
    if change.kind == "d" then return false end
    if paths.is_test_data_name(path) then return work:existed(change) end
    return not collected and paths.is_test_name(path) and work:existed(change)
      and had_tests(path, select(2, work:read(change)))
  end
end

--- Whether the task's `changes` names this very file, or tests as such.
---@param grading trialbox.Grading
---@param path string
---@return boolean
function held.is_asked_for(grading, path)
  for _, pattern in ipairs(grading.verifier.changes or {}) do
    if (pattern:gsub("^%.?/", "") == path or paths.may_be_test(pattern .. "/") or paths.is_test_name(pattern))
      and grading:matches({ pattern }, path) then
      return true
    end
  end
  return false
end

--- Whether it is a test in its compiled form, which Python or make would use in place of the test's source.
---@param work trialbox.AgentWork
---@param change trialbox.Change
---@return boolean
local function is_compiled(work, change)
  local module = change.path:match("__pycache__/([^/.]+)[^/]*%.pyc$")
  if module then
    return work.grading.verifier.test_grader or module == "conftest" or paths.is_test_name(module .. ".py")
  end
  local stem = change.path:match("^(.*)%.o$") or change.executable and change.kind == "f" and change.path
  if not stem or change.existed or not paths.is_test_name(stem .. ".c") then return false end
  for _, ending in ipairs { ".c", ".cc", ".cpp" } do
    local source = paths.name(stem) .. ending
    if work:start_folder(stem:match("^(.*)/") or "")[source] or work:hidden()["/verify/" .. source] then return true end
  end
  return false
end

--- Takes out of the work what its verifier is not to get. That is little, unless it is a test grader.
---@param work trialbox.AgentWork
---@param controlled boolean whether the task's controls may be run
function held.hold_back(work, controlled)
  local grading = work.grading
  work:hold_back(function(change) return is_compiled(work, change) and "it is a compiled test" end)
  if not grading.verifier.test_grader or grading.verifier.changes then return end
  local solution = controlled and controls.solution(grading)
  local untouched = controlled and controls.untouched(grading, solution and solution.outcome or nil)
  local is_test, new_tests = held.find_tests(work), {}
  local can_ignore = untouched and untouched.tests and untouched.tests.runner == "pytest"
  work:hold_back(function(change)
    local path = change.path
    if change.outside or solution and solution.touched[work:absolute(change)] or paths.is_dependency(path) then
      return false
    end
    if is_test(change) then return "it is among the task's tests or their data" end
    if paths.steers_runner(path) then return "it would steer the test runner" end
    if paths.shadows_runner(path) and not work:existed(change) then return "it would shadow the test runner" end
    -- A new file that is named as a test must not be run as one, but it may be source.
    if change.kind ~= "f" or not paths.is_test_name(path) or work:existed(change) then return false end
    if can_ignore and not work:hidden()[work:absolute(change)] then new_tests[#new_tests + 1] = path end
    return not can_ignore and "it is new, and would be run as a test"
  end)
  grading.trial.new_tests = new_tests
end

return held
