-- `exec --trial --verifier`: goes the way of a grade up to the verifier's command, and hands its sandbox to the user.
local tb = require "trialbox"
local controls = require "trialbox.verdict.controls"
local run = require "trialbox.verdict.outcome"
local software = require "trialbox.verdict.software"

-- The engine makes this folder anew for each run of a verifier.
local SCRIPT, INPUT = "/dev/shm/trialbox/verify.sh", "/dev/shm/trialbox/verify.stdin"
local COMMAND_SHOWN_MAX = 400

---@param word any
---@return string
local function quote(word)
  return tostring(word):find("^[%w_./:@%%+,-]+$") and tostring(word) or tb.quote(tostring(word))
end

--- As a user would type it.
---@param command string|string[]
---@param options table those of `sandbox:run`
---@return string
local function spell(command, options)
  local words = {}
  for i, word in ipairs(type(command) == "table" and command or { "sh", "-c", command }) do words[i] = quote(word) end
  return (options.cwd and ("cd %s && "):format(quote(options.cwd)) or "") .. table.concat(words, " ")
    .. (options.stdin and " <" .. INPUT or "")
end

--- Leaves the command in a script, and returns the words that tell of it.
---@param sandbox trialbox.Sandbox
---@param grading trialbox.Grading
---@param command string|string[]
---@param options table
---@return string
local function offer(sandbox, grading, command, options)
  local line = spell(command, options)
  sandbox:write(SCRIPT, ("cd %s && %s%s\n"):format(quote(grading.workdir), line, options.stdin and "" or " </dev/null"))
  if options.stdin then sandbox:write(INPUT, options.stdin) end
  local is_short = #line <= COMMAND_SHOWN_MAX and not line:find("%c")
  return ("the verifier's command is: %s"):format(is_short and line or "sh " .. SCRIPT)
end

--- A verifier's function runs up to its first command whose output is kept, or up to its call to a judge.
---@param grading trialbox.Grading
---@param verify trialbox.Work
---@return trialbox.Work
local function stop_within(grading, verify)
  return function(sandbox, trial)
    local run_quietly = sandbox.run
    rawset(sandbox, "run", function(self, command, options)
      if options and options.quiet then return run_quietly(self, command, options) end
      grading:hand_over({ "the verifier is a Lua function, which has stopped before its first command; it takes the "
        .. "verdict from what its commands print and leave", offer(sandbox, grading, command, options or {}) },
        options and options.env)
    end)
    rawset(trial, "ask", function()
      grading:hand_over { "the verifier is a Lua function, which has stopped before it asks its judge" }
    end)
    local _, verdict = pcall(verify, sandbox, trial)
    grading:hand_over { "the verifier is a Lua function that runs no command; here it gave "
      .. (select(2, pcall(tb.json.encode, verdict)) or "nothing") }
  end
end

--- Only the verifier can tell whether the work got the software that came with it. Opening a trial calls no judge.
---@param work trialbox.AgentWork
local function settle_software(work)
  local grading = work.grading
  local changes = #work:outside() > 0 and software.find(work)
  if changes and grading.verifier.judge then
    io.stderr:write("trialbox: the software that the agent installed is left out; if the work failed without it, "
      .. "the verifier ran again with it\n")
    return
  end
  local outcome = changes and run(grading, { changes = work.changes })
  if changes and outcome and controls.is_usable(outcome, grading) and not outcome.passed then
    software.try(work, changes, outcome)
  end
end

--- It does not return.
---@param work trialbox.AgentWork with what is held back taken out
---@param controlled boolean
return function(work, controlled)
  local grading = work.grading
  local verifier, verify = grading.verifier, grading.verifier.run
  if controlled and verifier.sandbox ~= "same" then settle_software(work) end
  verifier.run = type(verify) == "function" and stop_within(grading, verify) or function(sandbox)
    grading:hand_over { offer(sandbox, grading, verify, {}) }
  end
  error(run(grading, { changes = work.changes }).reason, 0)
end
