-- Reading steps in the same way, whichever agent made them.
local steps = {}

--- How much of a step's text is searched, so that a hook's cost has a bound.
local SEARCHED = 64 * 1024

--- How agents tell their model a command's exit status.
local exit_lines = { "^Exit code:? (%d+)", "\nProcess exited with code (%d+)\n",
                     "\nExit Code: (%d+)" }

--- Words that may stand before a command's program.
local leaders = {}
for word in ([[! { bash command do elif else env exec if nice nohup sh sudo then time timeout until
               while xargs]]):gmatch("%S+") do
  leaders[word] = true
end

--- A step's text; of a long one, both ends.
---@param step trialbox.Step
---@return string
function steps.text(step)
  local text = step.text
  if #text <= SEARCHED then return text end
  return text:sub(1, SEARCHED // 2) .. "\n" .. text:sub(-SEARCHED // 2)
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
  local code = step.exit_code or tonumber(steps.match(steps.text(step), exit_lines) or "0")
  return step.is_error == true or code ~= 0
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

--- Makes an `on_step` that calls `handle` with each tool call and its result.
---@param handle fun(trial: trialbox.Trial, call: trialbox.Step, result: trialbox.Step)
---@return fun(trial: trialbox.Trial, step: trialbox.Step)
function steps.on_result(handle)
  local key = {}
  return function(trial, step)
    local open = trial[key] or {}
    trial[key] = open
    if step.kind == "tool_call" then
      open[#open + 1] = step
      if #open > 100 then table.remove(open, 1) end
    elseif step.kind == "tool_result" and #open > 0 then
      local place = 1
      for i, call in ipairs(open) do
        if step.call_id and call.call_id == step.call_id then place = i end
      end
      handle(trial, table.remove(open, place), step)
    end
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
