-- Reading steps in the same way, whichever agent made them.
local tb = require "trialbox"

local steps = {}

--- How much of a step's text is searched, so that a hook's cost has a bound.
local SEARCHED = 64 * 1024

--- How agents tell their model a command's exit status. The last is what a script of Codex's prints.
local exit_lines = { "^Exit code:? (%-?%d+)", "\nProcess exited with code (%-?%d+)\n", "\nExit Code: (%d+)",
                     '^Script completed\n.-"exit_code": ?(%-?[1-9]%d*)' }

--- How Codex says that a call could not be carried out.
local failure_lines = { "^Script failed\n", "^exec_command failed", "^apply_patch verification failed" }

--- How Codex says that a command is still running, and under which number its model can ask for more.
local running_lines = { "^[^\n]*\n[^\n]*\nProcess running with session ID (%d+)\n",
                        "^Script running with cell ID (%S+)", '^Script completed\n.-"session_id": ?(%d+)' }

--- The tools that wait for work under way, or type into it.
local polling_tools = { write_stdin = true, wait = true, wait_agent = true, TaskOutput = true, BashOutput = true }

--- Arguments that do not change what a call does.
local asides = { description = true, justification = true, timeout = true, timeout_ms = true, yield_time_ms = true,
                 max_output_tokens = true }

--- Words that may stand before a command's program.
local leaders = {}
for word in ([[! { bash command do elif else env exec if nice nohup sh sudo then time timeout until
               while xargs]]):gmatch("%S+") do
  leaders[word] = true
end

--- A step's text; of a long one, both ends.
---@param step { text: string }
---@return string
function steps.text(step)
  local text = step.text
  if #text <= SEARCHED then return text end
  return text:sub(1, SEARCHED // 2) .. "\n" .. text:sub(-SEARCHED // 2)
end

--- A call's text, and then the arguments that are not in it. An editor's `command` may be just "view".
---@param call trialbox.Step
---@return string
function steps.with_arguments(call)
  local input, others = type(call.input) == "table" and call.input or {}, {}
  if call.text ~= input.command and call.text ~= input.cmd then return call.text end
  for name, value in pairs(input) do
    if value ~= call.text and not asides[name] then others[name] = value end
  end
  return next(others) and call.text .. " " .. tb.json.encode(others) or call.text
end

--- Whether a call only attends to a command that an earlier call has started.
---@param call trialbox.Step
---@return boolean
function steps.is_poll(call)
  return polling_tools[call.tool] or call.tool == "exec" and call.text:find("tools.write_stdin(", 1, true) ~= nil
    and not call.text:find("tools.exec_command(", 1, true)
end

--- The first capture, or else the match, of the first of some Lua patterns that matches.
---@param text string
---@param patterns string[]
---@return string?
function steps.match(text, patterns)
  for _, pattern in ipairs(patterns) do
    local found = text:match(pattern)
    if found then return found end
  end
end

--- Whether a tool's result is a failure.
---@param step trialbox.Step
---@return boolean
function steps.failed(step)
  local text = steps.text(step)
  local code = step.exit_code or tonumber(steps.match(text, exit_lines) or "0")
  return step.is_error == true or code ~= 0 or steps.match(text, failure_lines) ~= nil
end

--- If a result leaves its command running, the id by which later calls poll it.
---@param result trialbox.Step
---@return string?
function steps.running_as(result)
  return steps.match(steps.text(result), running_lines)
end

--- The names of the programs that a shell command seems to start. It does not parse quotes.
---@param command string
---@return table<string, true>
function steps.programs(command)
  local names = {}
  for part in command:gmatch("[^;&|()`\n]+") do
    for word in part:gmatch("[^%s'\"]+") do
      local name = word:sub(-256):match("^.*/(.*)") or word
      if not (leaders[name] or word:find("^[-%d]") or word:find("^[%w_]+=")) then
        names[name] = true
        break
      end
    end
  end
  return names
end

--- Takes the result's call off the list. Gemini's calls may lack ids, and a provider's own tool may give no result.
---@type fun(open: trialbox.Step[], result: trialbox.Step): trialbox.Step?
local function take_call(open, result)
  local place
  for i, call in ipairs(open) do
    if result.call_id and call.call_id then
      if call.call_id == result.call_id then place = i end
    elseif not place and (not result.tool or not call.tool or call.tool == result.tool) then
      place = i
    end
  end
  return place and table.remove(open, place)
end

--- Makes an `on_step` that calls `handle` with each tool call and its result. The result of a poll comes with the call
--- that started the command.
---@param handle fun(trial: trialbox.Trial, call: trialbox.Step, result: trialbox.Step)
---@return fun(trial: trialbox.Trial, step: trialbox.Step)
function steps.on_result(handle)
  local key = {}
  return function(trial, step)
    trial[key] = trial[key] or { open = {}, running = {} }
    local open, running = trial[key].open, trial[key].running
    if step.kind == "tool_call" then open[#open + 1] = step end
    if #open > 100 then table.remove(open, 1) end
    local call = step.kind == "tool_result" and take_call(open, step)
    if not call then return end
    local polled = steps.is_poll(call) and steps.match(steps.text(call), { '_id"?: ?"?([%w_-]+)' })
    if polled then call, running[polled] = running[polled] or call, nil end
    local id = steps.running_as(step)
    if id then running[id] = call end
    handle(trial, call, step)
  end
end

--- Marks friction, unless the trial has it already.
---@param trial trialbox.Trial
---@param text string
function steps.friction_once(trial, text)
  local told = trial.told_friction or {}
  trial.told_friction = told
  if not told[text] then trial:friction(text) end
  told[text] = true
end

--- The start of a text, as one line.
---@param text string
---@return string
function steps.excerpt(text)
  local line = text:sub(1, 1000):gsub("%s+", " ")
  if #line <= 120 then return line end
  return line:sub(1, 120):gsub("[\xc0-\xff][\x80-\xbf]*$", "") .. "…"
end

return steps
