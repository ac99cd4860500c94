-- Tests in a volume. What an agent does there is in no list of changes, so each test is read as the verifier finds
-- it, and compared with the one in a fresh sandbox.
local controls = require "trialbox.verdict.controls"
local doubtful = require "trialbox.verdict.doubtful"
local held = require "trialbox.verdict.held"
local paths = require "trialbox.verdict.paths"
local run = require "trialbox.verdict.outcome"
local watch = require "trialbox.verdict.watch"

local volumes = {}

--- The tests that the task's volumes start with. This needs room for a sandbox, so it comes after the verifier.
---@param grading trialbox.Grading
---@return trialbox.VolumeTests
function volumes.list_tests(grading)
  return controls.once(grading, "volume_tests", function()
    local tests = {}
    grading:run_verifier({ control = "data", time = grading.verifier.time }, function(sandbox)
      tests = watch.read_volumes(grading, sandbox)
    end)
    return tests
  end)
end

--- Returns a step that puts these versions of some tests in place.
---@param names string[]
---@param versions trialbox.VolumeTests
---@return fun(sandbox: trialbox.Sandbox)
function volumes.put(names, versions)
  return function(sandbox)
    for _, path in ipairs(names) do
      local text = versions[path]
      sandbox:run(text and { "chmod", "u+w", path } or { "rm", "-f", path }, { quiet = true })
      if text then sandbox:write(path, text) end
    end
  end
end

--- The tests as the solution leaves them.
---@param grading trialbox.Grading
---@return trialbox.VolumeTests|false
local function list_solved(grading)
  return controls.once(grading, "solution_volume_tests", function()
    local tests = false ---@type trialbox.VolumeTests|false
    grading:solve(function(solved)
      tests = run(solved, { changes = require "trialbox.verdict.work"(solved).changes }).volume_tests or false
    end)
    return tests
  end)
end

--- The tests that are edited, and the files that steer them, less what the task's `changes` or its solution accounts
--- for. They are in order.
---@param grading trialbox.Grading
---@param found trialbox.VolumeTests as the verifier had them
---@param words table<string, true> those of the verifier's commands
---@return string[]
function volumes.list_doubtful(grading, found, words)
  local names, prefix = {}, grading.workspace:gsub("/?$", "/", 1)
  local start, all = volumes.list_tests(grading), {}
  for _, tests in ipairs { start, found } do
    for path in next, tests do all[path] = true end
  end
  for path in next, all do
    local old, new = start[path], found[path]
    local is_asked_for = path:sub(1, #prefix) == prefix and held.is_asked_for(grading, path:sub(#prefix + 1))
    if new ~= old and not is_asked_for
      and (old and held.was_test(path, old) or doubtful.steers_by_text(path, new or "", old, words)) then
      local solved = grading.has_solution and list_solved(grading)
      -- As elsewhere, a solution that brings tests along clears only the very same text.
      local is_cleared = solved and solved[path] ~= old
        and (solved[path] == new or not paths.is_test_name(path))
      names[#names + 1] = not is_cleared and path or nil
    end
  end
  table.sort(names)
  return names
end

return volumes
