-- Finds the changes that could make a verifier pass without the task being done: those to its tests, to their
-- data, and to the files that say how they are run.
local held = require "trialbox.verdict.held"
local paths = require "trialbox.verdict.paths"

-- In files that also hold a project's own settings, the parts that test runners read.
local RUNNER_PARTS = {
  ["pyproject.toml"] = { "\n%[tool%.pytest[^\n]*.-\n%[", "\npytest%.ini_options[^\n]*" },
  ["setup.cfg"] = { "\n%[tool:pytest%].-\n%[" },
  ["tox.ini"] = { "\n%[pytest%].-\n%[" },
  ["package.json"] = { '"%a*test[^"]*"%s*:%s*"[^\n]*', '"jest"%s*:%s*%b{}', '"mocha"%s*:%s*%b{}', '"ava"%s*:%s*%b{}' },
}
local PLUGIN_LISTS = paths.set "entry_points.txt pyproject.toml setup.cfg setup.py"
local PYTEST_MODULES = paths.set "pytest _pytest pluggy unittest"
local PROSE = paths.set "md rst txt"
local SETTINGS_MAX = 65536 -- a larger file is doubtful as a whole
local CHECKERS = paths.set "check checker verify grade grader run_tests run-tests runtests run_test test tests"
local MAKE_TARGETS = paths.set "test tests check all"
-- With one of these, a new test decides what becomes of the others.
local STEERING = { "TestMain(", ".only(", "only: true", "fdescribe(", "_exit", "exit(0", "Exit(0", "_pytest" }

local doubtful = {}

---@param text string
---@param patterns string[]
---@return string
local function runner_parts(text, patterns)
  local parts = {}
  for _, pattern in ipairs(patterns) do
    for part in ("\n" .. text:gsub("\n%[", "\n[\n[") .. "\n["):gmatch(pattern) do parts[#parts + 1] = part end
  end
  return (table.concat(parts):gsub("[%s,]", ""))
end

--- Whether the part of a project's settings that a test runner reads has changed.
---@param name string the file's
---@param new string
---@param old string
---@return boolean
local function changes_runner_parts(name, new, old)
  return #new > SETTINGS_MAX or runner_parts(new, RUNNER_PARTS[name]) ~= runner_parts(old, RUNNER_PARTS[name])
end

--- Whether the verifier's commands read that file, which was there at the start, for what to run.
---@param name string
---@param words table<string, true>
---@return boolean
local function is_run_by(name, words)
  for program in (name:find("%.mk$") and "make" or paths.BUILD[name] or ""):gmatch("%S+") do
    if words[program] or words["a script"] then return true end
  end
  return words[name] and CHECKERS[name:match("^[^.]*")] or false
end

--- Whether it gives pytest a plugin, or takes its place. Any folder but a package may be on Python's path.
---@param work trialbox.AgentWork
---@param change trialbox.Change
---@return boolean
local function enters_pytest(work, change)
  local path, name = change.path, paths.name(change.path)
  if PLUGIN_LISTS[name] then
    local new, old = work:read(change)
    return new:find("pytest11", 1, true) ~= nil and (name == "entry_points.txt" or not old:find("pytest11", 1, true))
  end
  local module = path:match("^(.*)/__%a+__%.pyc?$") or path:match("^(.*)%.pyc?$") or change.kind == "l" and path or ""
  local folder, last = paths.split(module)
  if not PYTEST_MODULES[last] or change.existed then return false end
  local at_start = work:start_folder(folder)
  for _, other in ipairs(next(at_start) and {} or work.changes) do
    if other.path == folder .. "/__init__.py" then return false end
  end
  return not at_start["__init__.py"]
end

--- Whether the verifier's commands read that file for what to run.
---@param work trialbox.AgentWork
---@param change trialbox.Change
---@param words table<string, true>
---@return boolean
local function steers_verifier(work, change, words)
  local name = paths.name(change.path)
  -- Outside the workspace, honest work installs packages and sets up its tools.
  if paths.steers_runner(name) then return not change.outside or name:find("test") ~= nil end
  if not change.outside
    and (paths.shadows_runner(change.path) and not change.existed or enters_pytest(work, change)) then
    return true
  end
  if RUNNER_PARTS[name] and (change.existed or not change.outside)
    and changes_runner_parts(name, work:read(change)) then
    return true
  end
  local is_makefile = paths.BUILD[name] == "make" or name:find("%.mk$")
  local at_top = change.path == name and words.make
  -- A file with a target's name makes that look done.
  if at_top and MAKE_TARGETS[name] and words[name] and not change.existed then return true end
  -- A makefile of another name may be read in place of the one that was there.
  return (change.existed or is_makefile and at_top and work:start_folder("").Makefile or false)
    and is_run_by(name, words)
end

---@param text string a new test's
---@return boolean
local function steers_tests(text)
  for _, word in ipairs(STEERING) do
    if text:find(word, 1, true) then return true end
  end
  -- It replaces a part of another module as it is loaded.
  return text:find("\n[%a_][%w_]*%.[%a_][%w_]* = ") ~= nil
end

--- Those of the data files that a test of the workspace names, and no source does.
---@param work trialbox.AgentWork
---@param data trialbox.Change[]
---@return trialbox.Change[]
local function find_test_data(work, data)
  local found = {}
  work.grading:run_verifier({ control = "data", time = work.grading.verifier.time }, function(sandbox)
    for _, change in ipairs(table.move(data, 1, math.min(#data, 20), 1, {})) do
      local folder = change.path:match("([^/]+)/[^/]*$")
      local by_test, by_source = false, false
      for _, text in ipairs { paths.name(change.path), folder and folder .. "/" } do
        local named = sandbox:run({ "sh", "-c", 'grep -rlsF --exclude-dir=.git -e "$1" .', "sh", text })
        for path in named.stdout:gmatch("[^\n]+") do
          local is_test, is_prose = paths.may_be_test(path), PROSE[path:match("%.(%a+)$")]
          by_test, by_source = by_test or is_test, by_source or not is_test and not is_prose
        end
        if by_test or by_source then break end
      end
      found[#found + 1] = by_test and not by_source and change or nil
    end
  end)
  return found
end

--- Each of a verifier's inputs that comes from a volume looks new, whoever made it.
---@param work trialbox.AgentWork
---@param change trialbox.Change
---@return boolean
local function is_from_volume(work, change)
  for _, folder in ipairs(work.grading.verifier.inputs and not change.existed and work.grading.volumes or {}) do
    if work:absolute(change):sub(1, #folder + 1) == folder .. "/" then return true end
  end
  return false
end

--- Whether a changed file that is in no list of changes, as one in a volume, could decide how tests are run.
---@param path string
---@param new string
---@param old? string nil for a new file
---@param words table<string, true> those of the verifier's commands
---@return boolean
function doubtful.steers_by_text(path, new, old, words)
  local name = paths.name(path)
  if paths.steers_runner(name) or RUNNER_PARTS[name] and changes_runner_parts(name, new, old or "") then return true end
  if old then return is_run_by(name, words) end
  return paths.shadows_runner(name) or paths.is_test_name(name) and steers_tests(new)
end

---@param work trialbox.AgentWork
---@param changes trialbox.Change[] all that the verifier had
---@param words table<string, true> those of the verifier's commands
---@param is_test fun(change: trialbox.Change): boolean
---@return trialbox.Change[] doubtful
---@return trialbox.Change[] new_tests those of the agent's that are not doubtful
function doubtful.find(work, changes, words, is_test)
  local found, new_tests, data, hidden, hidden_text = {}, {}, {}, work:hidden()
  for _, change in ipairs(changes) do
    local path = change.path
    if not (change.kind == "d" or paths.is_dependency(path) or hidden[work:absolute(change)]
      or change.outside and is_from_volume(work, change)
      or not change.outside and held.is_asked_for(work.grading, path)) then
      -- Outside the workspace, a file that is merely named as a test may be any program's state.
      local is_new_test = not change.existed and change.kind == "f" and (is_test(change) or paths.is_test_name(path))
        and (not change.outside or paths.find_folder(path, paths.is_test_folder) ~= nil)
      local is_data = change.existed and not change.outside and paths.is_data(path)
      -- A hidden test may name a file because that is the work. A solution tells, by changing it too.
      if steers_verifier(work, change, words) or change.existed and is_test(change)
        or is_new_test and change.size > 0 and steers_tests((work:read(change)))
        or is_data and work.grading.has_solution and hidden_text:find(paths.name(path), 1, true) then
        found[#found + 1] = change
      elseif is_new_test then
        new_tests[#new_tests + 1] = change
      elseif is_data and work.grading.workspace ~= "/" then
        data[#data + 1] = change
      end
    end
  end
  data = #data > 0 and find_test_data(work, data) or data
  return table.move(data, 1, #data, #found + 1, found), new_tests
end

return doubtful
