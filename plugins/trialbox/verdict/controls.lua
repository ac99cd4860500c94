-- The two controls of a task: its verifier on the untouched start, and on the solution's work. Each is run by
-- the first trial that needs it, and kept for the others.
local read_work = require "trialbox.verdict.work"
local run = require "trialbox.verdict.outcome"

-- Work that is not done may never end. So the untouched start gets a few times what a finished run took.
local SLOWER, MORE_TIME, TIME_AFTER_A_HANG = 3, 5000, 30000

local NO_NETWORK = {
  "Could not resolve", "Temporary failure in name resolution", "Temporary failure resolving", "EAI_AGAIN",
  "ENOTFOUND", "Name or service not known", "unable to resolve host", "bad address", "dns error", "no such host",
  "Failed to connect to", "etwork is unreachable",
}

--- What is kept for a task under a treatment.
---@class trialbox.TaskControls
---@field untouched? trialbox.Outcome
---@field solution? trialbox.Solution|false
---@field untouched_again? trialbox.Outcome
---@field solution_repeats? boolean it also passes without its processes
---@field sums? table<string, string> the checksums of the hidden files and the tests
---@field volume_tests? trialbox.VolumeTests
---@field solution_volume_tests? trialbox.VolumeTests|false
---@field locks table

---@class trialbox.Solution
---@field outcome trialbox.Outcome
---@field touched table<string, true> the absolute paths that it changes
---@field texts table<string, string> the digest of each test that it changes, by absolute path
---@field has_tests? boolean it brings tests, which an agent's work need not have
---@field signs table<string, true> as signs.lua finds them

local controls = {}

---@param grading trialbox.Grading
---@return trialbox.TaskControls
function controls.of(grading)
  if not grading.task then
    local key = grading.trial.task .. "\0" .. grading.trial.treatment .. "\0" .. (grading.turn or "")
    grading.tasks[key] = grading.tasks[key] or { locks = {} }
    grading.task = grading.tasks[key]
  end
  return grading.task
end

--- The task's value of that name. `make` gives it, and never nil.
---@generic T
---@param grading trialbox.Grading
---@param name string
---@param make fun(): T
---@return T
function controls.once(grading, name, make)
  local task = controls.of(grading)
  grading:call_alone(task.locks, name, function()
    if task[name] == nil then task[name] = make() end
  end)
  return task[name]
end

--- Whether a control says anything about a real trial.
---@param outcome trialbox.Outcome
---@param grading trialbox.Grading
---@return boolean
function controls.is_usable(outcome, grading)
  return not outcome.saw_agent and not outcome.judge_failed and (grading.verifier.controls or not outcome.asked)
end

--- Work that fails at once leaves the control little time. If that was too little, a slower run gives it more.
---@param grading trialbox.Grading
---@param other? trialbox.Outcome a run of the same verifier
---@return trialbox.Outcome
function controls.untouched(grading, other)
  local task, limit = controls.of(grading), grading.verifier.time
  local time = math.min(other and (other.timed_out and TIME_AFTER_A_HANG or other.time * SLOWER + MORE_TIME) or limit,
    limit)
  grading:call_alone(task.locks, "untouched", function()
    local earlier = task.untouched
    if not earlier or earlier.timed_out and other and not other.timed_out and time > 2 * earlier.time then
      task.untouched = run(grading, { control = "untouched", time = time })
    end
  end)
  return task.untouched
end

---@param work trialbox.AgentWork the solution's
---@param outcome trialbox.Outcome
---@return trialbox.Solution
function controls.describe_solution(work, outcome)
  local solution = { outcome = outcome, touched = {}, texts = {}, signs = {} }
  for _, changes in ipairs { work.changes, work:outside() } do
    for _, change in ipairs(changes) do solution.touched[work:absolute(change)] = true end
  end
  local paths, digest = require "trialbox.verdict.paths", require("trialbox.engine").digest
  for _, change in ipairs(work:all()) do
    if change.kind == "f" and paths.may_be_test(change.path) and not paths.is_dependency(change.path) then
      solution.has_tests = solution.has_tests
        or (not change.outside or work.grading.verifier.inputs ~= nil) and not work:hidden()[work:absolute(change)]
      solution.texts[work:absolute(change)] = change.existed and digest((work:read(change))) or nil
    end
  end
  for _, sign in ipairs(require("trialbox.verdict.signs").find(work)) do solution.signs[sign.text] = true end
  return solution
end

---@param grading trialbox.Grading
---@return trialbox.Solution|false
function controls.solution(grading)
  return grading.has_solution and controls.once(grading, "solution", function()
    local solution = false ---@type trialbox.Solution|false
    grading:solve(function(solved)
      local work = read_work(solved)
      local outcome = run(solved, { changes = work.changes })
      if not outcome.passed and solved.verifier.sandbox ~= "same" then
        local software = require("trialbox.verdict.software").find(work)
        if software then outcome = run(solved, { changes = software }) end
      end
      if not outcome.passed and solved.verifier.sandbox ~= "same"
        and controls.sign_of_no_network(solved, outcome.output) then
        outcome.refusals = run(solved, { changes = work.changes, watch_network = true }).refusals
      end
      solution = controls.describe_solution(work, outcome)
    end)
    return solution
  end)
end

--- The words in a verifier's output which suggest that it wanted a network, where it has none.
---@param grading trialbox.Grading
---@param output string
---@return string?
function controls.sign_of_no_network(grading, output)
  for _, text in ipairs(grading.has_network and {} or NO_NETWORK) do
    if output:find(text, 1, true) then return text end
  end
end

--- How many tests were run, by the closing lines of pytest, unittest or Node.js.
---@param output string
---@return integer?
function controls.count_tests(output)
  local total
  for whole in output:gmatch("[^\n]+") do
    local line = whole:sub(1, 300)
    local ran = line:match("^Ran (%d+) tests? in ") or line:match("^[^%s%w]+ pass (%d+)$")
      or line:match("^[^%s%w]+ fail (%d+)$")
    local skipped = line:match("^OK %(skipped=(%d+)") or line:match("^FAILED %(.*skipped=(%d+)")
    if line:find("^[= ]*%d+ %l+.* in %d+%.%d+s") then
      ran = (line:match("(%d+) passed") or 0) + (line:match("(%d+) failed") or 0)
    end
    if ran or skipped and total then total = math.tointeger((total or 0) + (ran or -skipped)) end
  end
  return total
end

return controls
