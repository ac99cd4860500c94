-- Evidence that a task's verifier can't work, whatever an agent does. It comes from the task's controls or from the
-- verifier's own text, so no agent can make it up. Output suggests what to look for, and a sandbox then confirms it.
local controls = require "trialbox.verdict.controls"
local digest = require("trialbox.engine").digest
local paths = require "trialbox.verdict.paths"
local run = require "trialbox.verdict.outcome"

--- With a `symptom`, the verifier may work all the same, and a trial that `clears` it proves so.
---@class trialbox.Fault
---@field error string
---@field symptom? string
---@field clears? fun(outcome: trialbox.Outcome): boolean

local faults = {}

-- How shells, make, env and our init name a program or a hidden file that they could not run.
local NOT_FOUND = {
  ": %d+: ([^%s:]+): not found", "sh: ([^%s:]+): not found", "exec: ([^%s:]+): not found",
  "([^%s:]+): [cC]ommand not found", "make[%d%[%]]*: ([^%s:]+): No such file",
  "env: [^%w/]*([%w/._+-]+)[^%s:]*: No such file", "trialbox: ([^%s:]+): No such file",
  "sh: [^\n]-(/[^%s:]+): No such file", "(/verify/[^%s:']+)'?: [^\n:]*No such file",
  "(/verify/[^%s:]+): Permission denied", "not found: (/verify/[^%s:]+)",
}
-- How they, Python and pytest name a mistake in the verifier's own command or hidden script.
local MISTAKES = {
  "%f[^\n%z]sh: %d+: set: Illegal option[^\n]*", "%f[^\n%z]sh: %d+: Syntax error[^\n]*",
  "/verify/[^\n]*: [sS]yntax error[^\n]*", "/verify/[^\n]*: Illegal option[^\n]*",
  "(error: unrecognized arguments: [^\n]*)%s+inifile:",
}
local FETCHERS = paths.set "curl wget pip pip3 uv uvx npm npx apt apt-get mvn gradle cargo"
local FETCHING = paths.set "install download http https"
-- A quoted text is run as a command only after one of these.
local RUNS_TEXT = { "%$%(", "`", "sh['\", ]+%-%l*c['\", ]*['\"]", "%f[%w]eval ", "%f[%w]run%(", "system%(",
  "[pP]open%(", "call%(", "output%(", "exec%a*%(", "spawn%a*%(" }
-- Options of curl and wget whose value is sent, and not fetched.
local SENDS = paths.set [[-H --header -d --data --data-raw --data-binary --data-urlencode --json -F --form --referer
  --post-data]]
-- No task asks an agent to write one of these.
local TOOLS = paths.set "pytest nose nose2 tox nox coverage bats uvx cc gcc g++ make node npm go cargo java mvn"
local LIBRARIES = paths.set [[numpy pandas scipy sklearn torch matplotlib PIL requests httpx yaml hypothesis freezegun
  mock bs4 lxml sympy pydantic]]

-- The symptom of all tasks in which the work itself may call for what is missing, and the fix may be to stop that.
-- One pass of such a task shows that they can be done.
local IN_THE_WORK = "in the work"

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

-- Takes pairs of a URL and a program, and asks for the URL unless the program is there.
local TRY_HOSTS = [[
while [ $# -gt 0 ]; do
  if [ -n "$2" ] && command -v "$2"; then :
  elif command -v curl; then curl -sI -m 10 "$1"
  elif command -v wget; then wget -q --spider -T 10 "$1"
  else python3 -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1], timeout=10)' "$1"
  fi &
  shift 2
done
wait]]
local URLS_MAX = 16

--- A control that has not passed.
---@class trialbox.Evidence
---@field work trialbox.AgentWork
---@field control trialbox.Outcome
---@field is_solution boolean
---@field where string
---@field output string with its lines cut short
---@field words table<string, true> those of the verifier's own commands and hidden files

---@param outcome trialbox.Outcome
---@return boolean
local function has_passed(outcome)
  return outcome.passed
end

---@param output string
---@return string
local function shorten(output)
  return (output:gsub("[^\n]+", function(line) return line:sub(1, 300) end))
end

---@param output string
---@return string[]
local function named_programs(output)
  local names = {}
  for _, pattern in ipairs(NOT_FOUND) do
    for name in output:gmatch(pattern) do names[#names + 1] = name end
  end
  for name in output:gmatch("No module named '?([%w_]+)") do names[#names + 1] = TOOLS[name] and name or nil end
  return table.move(names, 1, math.min(#names, 8), 1, {})
end

---@param evidence trialbox.Evidence
---@param name string
---@param may_be_work boolean it may be that the work is to be installed under that name
---@return boolean
local function is_lacking(evidence, name, may_be_work)
  local grading = evidence.work.grading
  if name:find("^/verify/") or TOOLS[name] and evidence.output:find("No module named '?" .. name) then return true end
  if name:find("/") then
    return not may_be_work and (name:find("^/usr/") or name:find("^/s?bin/") or name:find("^/opt/")) ~= nil
      and name:sub(1, #grading.workspace) ~= grading.workspace
  end
  local lacking = false
  grading:run_verifier({ control = "programs", time = grading.verifier.time }, function(sandbox)
    local workspace = grading.workspace == "/" and "/dev/null" or grading.workspace
    local found = sandbox:run { "sh", "-c", LOOK_FOR, "sh", name, workspace, may_be_work and "writable" or "" }
    lacking = found.stdout == "" and not found.timed_out
  end)
  return lacking
end

---@param evidence trialbox.Evidence
---@return trialbox.Fault?
local function find_missing_program(evidence)
  local grading = evidence.work.grading
  local installs = grading.verifier.sandbox == "same" or grading.workspace == "/" or evidence.words.install or false
  for _, input in ipairs(grading.verifier.inputs or {}) do installs = installs or input.path:find("^/") ~= nil end
  for _, name in ipairs(named_programs(evidence.output)) do
    local is_tool = evidence.is_solution or TOOLS[name] or name:find("^/verify/") ~= nil
    if is_lacking(evidence, name, installs and not is_tool) then
      local text = ("%s is missing, or can't be run, %s"):format(name, evidence.where)
      if not is_tool and (installs or not evidence.words[paths.name(name)]) then
        return { error = text, symptom = IN_THE_WORK, clears = has_passed }
      end
      return { error = text, symptom = not evidence.control.no_verdict and "program " .. name or nil,
        clears = function(outcome)
          return outcome.passed and paths.set(table.concat(named_programs(shorten(outcome.output)), " "))[name] or false
        end }
    end
  end
end

--- The commands in a verifier's text that fetch something, each with the operator after it.
---@param text string
---@return string[] fetches
---@return table<string, string> guards for one that only runs where a program is missing, that program
local function list_fetches(text)
  local fetches, guards, guard = {}, {}, nil
  for command in text:gmatch("[^;&|\n]+[;&|]*") do
    for word in command:gsub("#.*", ""):gmatch("[%w_.+-]+") do
      if FETCHERS[word] then
        fetches[#fetches + 1] = command:match("%S.*")
        guards[fetches[#fetches]] = guard
        break
      end
    end
    local sought = command:match("command %-v +([%w_.+-]+)") or command:match("%f[%w]which +([%w_.+-]+)")
    guard = sought or not command:find("^%s*fi%f[%W]") and not command:find("://", 1, true) and guard or nil
  end
  return fetches, guards
end

--- Whether what follows this start of a command is only text, as in a message or a test's data.
---@param before string
---@return boolean
local function begins_text(before)
  for _, pattern in ipairs(RUNS_TEXT) do
    if before:find(pattern) then return false end
  end
  local unclosed = before:gsub("(['\"]).-%1", ""):find("['\"]")
  return unclosed and before:find("%a") ~= nil or before:find("%f[%w]echo ") ~= nil or before:find("^%s*//") ~= nil
end

--- The part of such a command that may name what it fetches. A URL elsewhere in it is only mentioned.
---@param fetch string
---@return string
local function fetch_arguments(fetch)
  local command = fetch:gsub("%s#.*", "")
  for at, word, rest in command:gmatch("()([%w_.+-]+)()") do
    if FETCHERS[word] then
      if begins_text(command:sub(1, at - 1)) then return "" end
      local function drop_if_sent(option) return SENDS[option] and "" end
      return (command:sub(rest):gsub("(%-[%w-]+)[ =]*(['\"]).-%2", drop_if_sent)
        :gsub("(%-[%w-]+)[ =]+[^%s-]%S*", drop_if_sent))
    end
  end
  return ""
end

---@param hosts string[]
---@param where string
---@return string
local function describe_refusal(hosts, where)
  return ("it can't reach %s %s; allow that in its `network`, or put what it fetches into the base")
    :format(table.concat(hosts, ", "), where)
end

--- A sandbox with no network has no proxy that could name the hosts, so such a control is run again with one.
---@param evidence trialbox.Evidence
---@return trialbox.Fault?
local function find_refused_host(evidence)
  local work, control, hosts = evidence.work, evidence.control, evidence.control.refusals
  local sign = controls.sign_of_no_network(work.grading, evidence.output)
  if sign and #hosts == 0 then hosts = run(work.grading, { control = "untouched", watch_network = true }).refusals end
  if #hosts == 0 then return end
  table.sort(hosts)
  local text, fetches = describe_refusal(hosts, evidence.where), evidence.is_solution
  for word in next, evidence.words do fetches = fetches or FETCHERS[word] or FETCHING[word] or false end
  if not fetches then return { error = text, symptom = IN_THE_WORK, clears = has_passed } end
  -- That another task does without the host says nothing of one whose solution fails. With no solution it does, if
  -- this one's tests have run all the same, or if the two verifiers fetch in the same way.
  local ran_tests = (control.tests and #(control.tests.cases or {}) or controls.count_tests(control.output) or 0) > 0
  local scope = evidence.is_solution and work.grading.trial.task or ran_tests and "tests"
    or digest(table.concat(list_fetches(work:verifier_text(control)), "\n"))
  return { error = text, symptom = ("hosts %s in %s"):format(table.concat(hosts, ", "), scope),
    clears = function(outcome)
      return outcome.passed and (#outcome.refusals > 0 or sign ~= nil and outcome.output:find(sign, 1, true) ~= nil)
    end }
end

--- With no solution, no control gets to a download that comes after a check of the work. So a sandbox tries each host
--- that the verifier's own commands fetch from. Which trials get that far is up to their agents, and must not matter.
---@param evidence trialbox.Evidence
---@return trialbox.Fault?
local function find_late_refusal(evidence)
  local grading, text = evidence.work.grading, evidence.work:verifier_text(evidence.control)
  -- A function's commands are among the constants of its code, unless it has been given them.
  local is_dumped, code = pcall(string.dump, grading.verifier.run, true)
  text = is_dumped and text .. "\n" .. code:gsub("[^%g ]+", "\n") or text
  if evidence.is_solution or not text:find("://", 1, true) then return end
  local fetches, guards = list_fetches(text)
  local command, seen = { "sh", "-c", TRY_HOSTS, "sh" }, {}
  for _, fetch in ipairs(fetches) do
    for url in fetch_arguments(fetch):gmatch("https?://[%w.-]+%.[%w-]+:?%d*") do
      if not (seen[url] or url:find("//127%.")) and #command < 4 + 2 * URLS_MAX then
        seen[url] = not guards[fetch]
        table.move({ url, guards[fetch] or "" }, 1, 2, #command + 1, command)
      end
    end
  end
  local choice = { control = "hosts", time = grading.verifier.time, watch_network = not grading.has_network }
  local hosts = next(seen) and grading:run_verifier(choice, function(sandbox) sandbox:run(command) end).refusals or {}
  table.sort(hosts)
  return hosts[1] and { error = describe_refusal(hosts, "in its own command"), clears = has_passed,
    symptom = digest(table.concat(fetches, "\n")) }
end

--- A module that is missing may be what the agent is to write, but not if nothing that it sees has the name.
---@param evidence trialbox.Evidence
---@return string?
local function find_missing_module(evidence)
  local name, prompt = evidence.output:match("No module named '([%w_]+)'"), evidence.work.grading.trial.prompt
  local unnamed = name and evidence.words[name] and prompt:find(" ") and not prompt:lower():find(name:lower(), 1, true)
    and evidence.work.grading.verifier.files
  return name and (evidence.is_solution or LIBRARIES[name] or unnamed) and ("the module %s is missing"):format(name)
    or nil
end

---@param evidence trialbox.Evidence
---@return trialbox.Fault?
local function find_mistake(evidence)
  local control = evidence.control
  local mistake = control.malformed and control.reason or control.tests and control.tests.unlisted
    or find_missing_module(evidence)
  for _, pattern in ipairs(MISTAKES) do mistake = mistake or evidence.output:match(pattern) end
  return mistake and { error = ("%s, %s"):format(mistake, evidence.where), symptom = mistake, clears = has_passed }
end

--- Why the verifier gives no verdict on any work.
---@param evidence trialbox.Evidence
---@return string?
local function find_breakage(evidence)
  local control, verifier = evidence.control, evidence.work.grading.verifier
  -- Where the agent may change tests, it may be asked to write the first ones.
  if control.tests and control.tests.broken and not verifier.changes then return control.tests.broken end
  local is_blind = type(verifier.run) == "function" and not control.saw_work
  return control.no_verdict and (evidence.is_solution or control.is_bug or is_blind) and control.reason or nil
end

---@param work trialbox.AgentWork
---@return trialbox.Fault?
local function find_fault(work)
  local grading = work.grading
  local solution = not grading.is_proved and controls.solution(grading)
  if grading.has_solution and grading.is_proved or solution and solution.outcome.passed then return end
  local control = solution and solution.outcome or controls.untouched(grading)
  if not controls.is_usable(control, grading) then return end
  if not control.ready then
    -- A service of the verifier's may run what the agent is to write. One trial that starts it shows as much.
    return { error = control.broken, symptom = not solution and "not ready" or nil,
      clears = function(outcome) return outcome.ready end }
  end
  local evidence = { work = work, control = control, is_solution = solution and true or false,
    where = solution and "for the task's solution" or "on the untouched start",
    output = shorten(control.output), words = work:verifier_words(control) }
  local fault = find_refused_host(evidence) or find_missing_program(evidence) or find_mistake(evidence)
  local breakage = find_breakage(evidence)
  return breakage and { error = fault and fault.error or ("%s, %s"):format(breakage, evidence.where) } or fault
    or find_late_refusal(evidence)
end

---@param grade trialbox.Grade
---@param work trialbox.AgentWork
---@param outcome trialbox.Outcome
function faults.add_to_grade(grade, work, outcome)
  local name = "fault after " .. controls.untouched(work.grading).time -- that control may have been run again
  local fault = controls.once(work.grading, name, function() return find_fault(work) or false end)
  local solution = controls.of(work.grading).solution
  grade.solution_fails = solution and not solution.outcome.passed and controls.is_usable(solution.outcome, work.grading)
  if fault and fault.symptom then
    grade.symptoms = { { name = fault.symptom, error = fault.error, is_harmless = fault.clears(outcome) } }
  elseif fault then
    grade.error, grade.faulty, grade.lasting = fault.error, true, true
  end
end

return faults
