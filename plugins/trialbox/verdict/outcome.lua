-- Runs the verifier once, and reads what it says.
local native = require "trialbox.native"

local KEYS = { "passed", "score", "scores", "reason", "judged" }
local SCORES_MAX = 100
-- How shells, tools and Python say that a link to a folder leads nowhere, or not for this user.
local DEAD_LINK = { "No such file", "onexistent", "File exists", "Permission denied" }

-- A count would not show that the agent has put a process of its own in the place of a service's.
local LIST_PROCESSES = 'for p in /proc/[0-9]*; do case ${p#/proc/} in $$|$PPID) ;; *) echo "$p" ;; esac; done'

--- A run of the verifier, with its verdict. One that gave none has not passed.
---@class trialbox.Outcome: trialbox.VerifierRun
---@field passed boolean
---@field score number
---@field scores? table<string, number>
---@field judged? string[]
---@field reason? string
---@field no_verdict? boolean
---@field malformed? boolean it gave something that is no verdict
---@field is_bug? boolean its function has a mistake that no work could have caused
---@field saw_work? boolean its function has used the sandbox or the answer
---@field saw_agent? boolean in a control, its function has read what only a real trial has
---@field commands string all that it has run
---@field exit_code? integer
---@field processes? string for a verifier in the agent's sandbox, the ids of those that ran at its start
---@field volume_tests? trialbox.VolumeTests as it found them
---@field test_files? trialbox.TestFiles at its end, for a pass beside other processes
---@field reward_doubt? string why a Harbor task's reward may not be that of its tests
---@field opened_private? boolean it ran a second time, with an ordinary folder in place of its private one
---@field tests? trialbox.TestRun from a test grader
---@field lists_tests? boolean it has looked for each test by name, so their number tells nothing more
---@field overruled? string[] tests that count as passed, though their log also has a failure

---@class trialbox.Choice
---@field control? string
---@field changes? trialbox.Change[] without a list, it is the untouched start
---@field time? integer
---@field watch_network? boolean
---@field watch_tests? boolean a control is to have `test_files` too
---@field before? fun(sandbox: trialbox.Sandbox, trial: trialbox.Trial)

---@param value any
---@return number?
local function as_score(value)
  if type(value) == "boolean" then return value and 1 or 0 end
  return type(value) == "number" and math.abs(value) < math.huge and value or nil
end

---@param verdict table
---@return string? mistake
local function check(verdict)
  for key in next, verdict do
    if not (" " .. table.concat(KEYS, " ") .. " "):find(" " .. tostring(key) .. " ", 1, true) then
      local hint = native.suggest(tostring(key), KEYS)
      return ('unknown key "%s"%s'):format(key, hint ~= "" and hint or '; named scores go in "scores"')
    end
  end
  local count, scores, judged = 0, verdict.scores or {}, verdict.judged or {}
  for name, score in next, type(scores) == "table" and scores or { false } do
    count = count + 1
    if type(name) ~= "string" or count > SCORES_MAX then
      return ('"scores" must map at most %d names to numbers'):format(SCORES_MAX)
    end
    if not as_score(score) or #name > 200 then
      return ('the score "%s" must be a number with a short name'):format(name:sub(1, 200))
    end
  end
  for _, name in next, type(judged) == "table" and judged or { false } do
    if name ~= "score" and scores[name] == nil then return '"judged" must list "score" or names in "scores"' end
  end
end

--- A command passes only if both its exit status and its score file say so.
---@param outcome trialbox.Outcome
---@param given any what the function returned, or the score file holds
---@param pass_score number
---@return string? mistake
local function take_verdict(outcome, given, pass_score)
  local verdict = type(given) == "table" and given or { [type(given) == "boolean" and "passed" or "score"] = given }
  local passed, score, mistake = verdict.passed, as_score(verdict.score), check(verdict)
  if mistake or (passed ~= nil and type(passed) ~= "boolean") or (verdict.score ~= nil and not score)
    or (passed == nil and not score and not outcome.exit_code) then
    outcome.malformed = given ~= nil and type(verdict.score) ~= "number" or mistake ~= nil
    return mistake or "must be true, false, a number, or a table with `passed` or `score`"
  end
  if passed == nil then passed = not score or score >= pass_score end
  outcome.passed = passed and (outcome.exit_code or 0) == 0
  outcome.score = score or as_score(outcome.passed) or 0
  outcome.scores, outcome.judged = {}, verdict.judged
  for name, value in next, verdict.scores or {} do outcome.scores[name] = as_score(value) end
  if type(verdict.reason) == "string" then outcome.reason = verdict.reason end
end

---@param outcome trialbox.Outcome
---@param reason string
local function give_none(outcome, reason)
  outcome.passed, outcome.score, outcome.no_verdict, outcome.reason = false, 0, true, reason
end

---@param outcome trialbox.Outcome
---@param own trialbox.Grading
---@param verifier table
local function run_command(outcome, own, verifier)
  local code, text = own:run_command()
  outcome.exit_code, outcome.commands = code, table.concat(verifier.run, " ")
  outcome.reason = code ~= 0 and ("the verifier ended with status %d"):format(code) or nil
  if code >= 125 and code <= 127 then return give_none(outcome, outcome.reason .. ": a program could not run") end
  local given, why = {}, nil ---@type any, string?
  -- As bc prints it, a number may start with its point, which JSON does not allow.
  if text then given = text:find("^%s*[-+.%d][-+.%deE]*%s*$") and tonumber(text) end
  if text and not given then given, why = native.decode(text) end
  outcome.malformed = why and text and text:find("%S") ~= nil
  why = why or take_verdict(outcome, given, verifier.pass_score)
  if why then give_none(outcome, "$TRIALBOX_SCORE: " .. why) end
end

--- To call by name what does not exist is a mistake in the function, whatever it was given. But the work may choose
--- what is looked up in a table, may be code that the function loads, and may have a table in place of a string.
---@param message any
---@return boolean
local function is_bug(message)
  -- Above this are the handler and the engine's wrapper of it. What `error` or `assert` raise may be the agent's text.
  local raiser = debug.getinfo(4, "S")
  if type(message) ~= "string" or not (raiser.source:find("^@") or raiser.source:find("^=trialbox/")) then
    return false
  end
  local kind, name = message:match("attempt to call a nil value %((%a+) '([%a_][%w_]*)'")
  return kind == "field" or kind == "method" and string[name] == nil or message:find("a nil value %(global '") ~= nil
end

--- Notes what the function looks at.
---@param outcome trialbox.Outcome
---@param sandbox trialbox.Sandbox|table
local function watch_sandbox(outcome, sandbox)
  local methods = getmetatable(sandbox).__index
  function sandbox.read(...)
    outcome.saw_work = true
    return methods.read(...)
  end
  function sandbox.run(self, command, ...)
    outcome.saw_work = true
    for _, word in ipairs(#outcome.commands > 65536 and {} or type(command) == "table" and command or { command }) do
      outcome.commands = outcome.commands .. " " .. tostring(word)
    end
    return methods.run(self, command, ...)
  end
end

--- The controls of a task serve all of its trials, and have none of the state that plugins keep in one.
---@param outcome trialbox.Outcome
---@param trial trialbox.Trial
local function watch_trial(outcome, trial)
  local methods = getmetatable(trial).methods or getmetatable(trial).__index
  local own = { id = trial.id, agent = trial.agent, answer = trial.answer }
  for key in next, own do trial[key] = nil end
  setmetatable(trial, { methods = methods, __index = function(_, key)
    if methods[key] then return methods[key] end
    outcome[key == "answer" and "saw_work" or "saw_agent"] = true
    return own[key]
  end })
end

---@param outcome trialbox.Outcome
---@param sandbox trialbox.Sandbox
---@param trial trialbox.Trial
---@param verifier table
local function call_function(outcome, sandbox, trial, verifier)
  local ok, given, reason = xpcall(verifier.run, function(message)
    outcome.is_bug = is_bug(message)
    return type(message) == "string" and message or ("the verifier raised a %s as its error"):format(type(message))
  end, sandbox, trial)
  outcome.tests = verifier.test_grader and rawget(trial, "tests") or nil
  outcome.lists_tests = rawget(trial, "lists_tests")
  outcome.overruled = rawget(trial, "overruled")
  outcome.reward_doubt = rawget(trial, "reward_doubt")
  if not ok then return give_none(outcome, given) end
  outcome.reason = type(reason) == "string" and reason or nil
  local why = take_verdict(outcome, given, verifier.pass_score)
  outcome.no_verdict = outcome.tests and not outcome.tests.cases or nil
  if why then give_none(outcome, given == nil and outcome.reason or "what the verifier returned: " .. why) end
end

--- While other processes run, the private folder's path leads through a descriptor, which `sudo` and Python's
--- `subprocess` close. If the verifier has met that, this gives it an ordinary folder, unless something writes there.
---@param sandbox trialbox.Sandbox
---@param own trialbox.Grading
---@param path string
---@return boolean
local function open_private(sandbox, own, path)
  local is_blocked, name = false, path:gsub("/+$", "")
  for line in own:read_output():gmatch("[^\n]+") do
    for _, words in ipairs(line:find(name, 1, true) and DEAD_LINK or {}) do
      is_blocked = is_blocked or line:find(words, 1, true) ~= nil
    end
  end
  local function holds(script)
    return getmetatable(sandbox).__index.run(sandbox, { "sh", "-c", script, "sh", name }, { quiet = true }).ok
  end
  return is_blocked and holds '[ -L "$1" ]' and own:open_private() and holds 'sleep 1; [ -z "$(ls -A "$1")" ]'
end

--- Runs the verifier's command or function, in a sandbox that is ready for it.
---@param outcome trialbox.Outcome
---@param sandbox trialbox.Sandbox
---@param trial trialbox.Trial
---@param own trialbox.Grading
---@param verifier table
local function take_outcome(outcome, sandbox, trial, own, verifier)
  local function verify()
    if type(verifier.run) == "table" then return run_command(outcome, own, verifier) end
    call_function(outcome, sandbox, trial, verifier)
  end
  if type(verifier.run) == "function" then
    if trial.control == "untouched" or trial.control == "solution" then watch_trial(outcome, trial) end
    watch_sandbox(outcome, sandbox)
  end
  verify()
  local private = not outcome.passed and verifier.sandbox == "same" and verifier.private
  if not private or not open_private(sandbox, own, private) then return end
  outcome.no_verdict, outcome.malformed, outcome.opened_private = nil, nil, true
  verify()
end

---@param changes? trialbox.Change[]
---@param outside boolean
---@return integer[]?
local function numbers(changes, outside)
  local list = changes and {}
  for _, change in ipairs(changes or {}) do
    if list and change.outside == outside then list[#list + 1] = change.number end
  end
  return list
end

---@param grading trialbox.Grading
---@param choice trialbox.Choice
---@return trialbox.Outcome
local function run_once(grading, choice)
  local verifier = grading.verifier
  local outcome = { passed = false, score = 0, commands = "" } ---@type any
  local workdir = grading.trial.workdir
  local run = grading:run_verifier({ control = choice.control, time = choice.time or verifier.time,
    workspace = numbers(choice.changes, false), outside = numbers(choice.changes, true),
    watch_network = choice.watch_network }, function(sandbox, trial, own)
    if choice.control and choice.changes then
      for key, value in next, grading.trial do trial[key] = value end
      trial.control = choice.control
    end
    trial.workdir = grading.workdir
    trial.ignored_changes, trial.new_tests = trial.ignored_changes or {}, trial.new_tests or {}
    if verifier.sandbox == "same" then outcome.processes = sandbox:run(LIST_PROCESSES, { quiet = true }).stdout end
    if choice.before then choice.before(sandbox, trial) end
    local is_watched = grading.has_controls and not choice.control
    local written = (choice.watch_tests or is_watched and verifier.sandbox == "same")
      and require("trialbox.verdict.watch").start(grading, own, choice.watch_tests)
    if is_watched and grading.volumes[1] and (verifier.sandbox == "same" or verifier.inputs) then
      outcome.volume_tests = require("trialbox.verdict.watch").read_volumes(grading, sandbox)
    end
    take_outcome(outcome, sandbox, trial, own, verifier)
    if written and (outcome.passed or choice.watch_tests) then
      outcome.test_files = require("trialbox.verdict.watch").look_at_tests(grading, sandbox, own, written)
    end
  end)
  grading.trial.workdir = workdir
  for key, value in next, run do outcome[key] = value end
  if run.timed_out then
    outcome.passed, outcome.score, outcome.scores, outcome.judged = false, 0, nil, nil
    outcome.no_verdict, outcome.reason = nil, "the verifier ran out of time"
  elseif run.broken then
    give_none(outcome, run.ready and run.broken or "with the agent's changes, " .. run.broken)
  end
  return outcome
end

--- A verifier may have time limits of its own, to which no time is given back. So one that was crowded
--- runs again, whatever it said, and the engine then lets it wait for its CPUs.
---@param grading trialbox.Grading
---@param choice trialbox.Choice
---@return trialbox.Outcome
return function(grading, choice)
  local outcome = run_once(grading, choice)
  return outcome.crowded and run_once(grading, choice) or outcome
end
