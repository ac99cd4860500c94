-- Evidence that a task's verifier can't work, whatever an agent does. It comes only from the task's controls,
-- so no agent can bring it about. Their output suggests what to look for, and a sandbox then confirms it.
local controls = require "trialbox.verdict.controls"
local run = require "trialbox.verdict.outcome"

--- With a `symptom`, the verifier may work all the same, and a pass that `shows` it proves so.
---@class trialbox.Fault
---@field error string
---@field symptom? string
---@field shows? fun(outcome: trialbox.Outcome): boolean

local faults = {}

-- How shells, make, env and our init name a program that they could not run.
local NOT_FOUND = {
  ": %d+: ([^%s:]+): not found", "sh: ([^%s:]+): not found", "([^%s:]+): [cC]ommand not found",
  "make[%d%[%]]*: ([^%s:]+): No such file", "env: [^%w/]*([%w/._+-]+)[^%s:]*: No such file",
  "trialbox: ([^%s:]+): No such file", "(/verify/[^%s:']+)'?: [^\n]*No such file", "(/verify/[^%s:]+): Permission denied",
  "sh: [^\n]-(/[^%s:]+): No such file",
}
local NO_NETWORK = {
  "Could not resolve", "Temporary failure in name resolution", "Temporary failure resolving", "EAI_AGAIN",
  "ENOTFOUND", "Name or service not known", "unable to resolve host", "bad address", "dns error", "no such host",
}
-- No task asks an agent to supply one of these.
local RUNNERS = { pytest = true, nose = true, nose2 = true, tox = true, nox = true, coverage = true, bats = true,
  uvx = true }

-- Prints "supplied" if the program is there, or could have come from the agent's work.
local LOOK_FOR = [[
command -v "$1" >/dev/null && echo supplied
IFS=:
for folder in $PATH; do
  case $folder/ in "$2"/* | [!/]* | /) echo supplied ;; esac
  while [ -n "$3" ] && [ -n "$folder" ]; do
    [ -w "$folder" ] && echo supplied
    [ -e "$folder" ] && break
    folder=${folder%/*}
  done
done]]

---@param output string
---@return string[]
local function named_programs(output)
  local names = {}
  output = output:gsub("[^\n]+", function(line) return line:sub(1, 300) end)
  for _, pattern in ipairs(NOT_FOUND) do
    for name in output:gmatch(pattern) do names[#names + 1] = name end
  end
  for name in output:gmatch("No module named '?([%w_]+)") do names[#names + 1] = RUNNERS[name] and "-m " .. name or nil end
  return table.move(names, 1, math.min(#names, 8), 1, {})
end

---@param work trialbox.AgentWork
---@param name string
---@param control trialbox.Outcome
---@return boolean
local function is_lacking(work, name, control)
  local grading = work.grading
  local _, hidden_text = work:hidden()
  -- In the agent's own sandbox, or after the verifier has installed the work, a program may be that work.
  local installs = grading.verifier.sandbox == "same" or (control.commands .. hidden_text):find("install", 1, true)
  if name:find("^%-m ") then return true end
  if name:find("/") then
    return name:find("^/verify/") ~= nil
      or not installs and (name:find("^/usr/") or name:find("^/s?bin/") or name:find("^/opt/")) ~= nil
      and name:sub(1, #grading.workspace) ~= grading.workspace
  end
  local lacking = false
  grading:run_verifier({ control = "programs", time = grading.verifier.time }, function(sandbox)
    local workspace = grading.workspace == "/" and "/dev/null" or grading.workspace
    local found = sandbox:run { "sh", "-c", LOOK_FOR, "sh", name, workspace,
      (installs or grading.workspace == "/") and not RUNNERS[name] and "writable" or "" }
    lacking = found.stdout == "" and not found.timed_out
  end)
  return lacking
end

--- A sandbox with no network has no proxy that could name the hosts, so such a control is run again with one.
---@param grading trialbox.Grading
---@param control trialbox.Outcome
---@return string[] hosts
---@return string? sign how it shows where there is no proxy
local function find_refusals(grading, control)
  for _, sign in ipairs(grading.has_network and {} or NO_NETWORK) do
    if control.output:find(sign, 1, true) then
      return run(grading, { control = "untouched", watch_network = true }).refusals, sign
    end
  end
  return control.refusals
end

---@param work trialbox.AgentWork
---@param control trialbox.Outcome one that has not passed
---@param where string
---@return trialbox.Fault?
local function find_missing(work, control, where)
  local hosts, sign = find_refusals(work.grading, control)
  if #hosts > 0 then
    table.sort(hosts)
    local list = table.concat(hosts, ", ")
    return { symptom = "hosts " .. list,
      error = ("it can't reach %s %s; allow that in its `network`, or put what it fetches into the base"):format(list, where),
      shows = function(outcome) return #outcome.refusals > 0 or sign and outcome.output:find(sign, 1, true) ~= nil end }
  end
  for _, name in ipairs(named_programs(control.output)) do
    if is_lacking(work, name, control) then
      return { symptom = not control.no_verdict and "program " .. name or nil,
        error = ("%s is missing, or can't be run, %s"):format(name:gsub("^%-m ", ""), where),
        shows = function(outcome) return ("\0%s\0"):format(table.concat(named_programs(outcome.output), "\0"))
          :find("\0" .. name .. "\0", 1, true) ~= nil end }
    end
  end
end

---@param work trialbox.AgentWork
---@param outcome trialbox.Outcome the trial's own
---@return trialbox.Fault?
local function find_fault(work, outcome)
  local grading = work.grading
  local untouched = controls.untouched(grading)
  local solution = not grading.is_proved and controls.solution(grading)
  if grading.has_solution and grading.is_proved or solution and solution.outcome.passed then return end
  local control, where = untouched, "on the untouched start"
  if solution then control, where = solution.outcome, "for the task's solution" end
  if not controls.is_usable(control, grading) then return end
  if not control.ready then return not outcome.ready and { error = control.broken } or nil end
  local missing = find_missing(work, control, where)
  local is_function = type(grading.verifier.run) == "function"
  local never_works = control.tests and control.tests.broken
    or control.no_verdict and (solution or control.is_bug or is_function and not control.saw_work) and control.reason
  if never_works then return { error = missing and missing.error or ("%s, %s"):format(never_works, where) } end
  local mistake = control.malformed and control.reason or control.tests and control.tests.unlisted
  return missing or mistake and
    { symptom = mistake, error = ("%s, %s"):format(mistake, where), shows = function() return true end } or nil
end

---@param grade trialbox.Grade
---@param work trialbox.AgentWork
---@param outcome trialbox.Outcome
function faults.add_to_grade(grade, work, outcome)
  local fault = controls.once(work.grading, "fault", function() return find_fault(work, outcome) or false end)
  if fault and fault.symptom then
    grade.symptom, grade.symptom_error = fault.symptom, fault.error
    grade.passed_with_symptom = outcome.passed and fault.shows(outcome)
  elseif fault then
    grade.error, grade.faulty, grade.lasting = fault.error, true, true
  end
end

return faults
