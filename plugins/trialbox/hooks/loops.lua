local tb = require "trialbox"
local steps = require "trialbox.steps"

local LONGEST_ROUND = 8

--- Where it stops an agent is part of a run, which keeps its version. Version 1 took polls for calls, and compared
--- only a call's text.
local VERSION = "2"

--- Friction when the same round of tool calls comes `times` times in a row. `stop` ends the agent.
---@param options? { times?: integer, stop?: boolean }
---@return trialbox.Hook
return function(options)
  options = tb.options("tb.hooks.loops", options or {}, { "times", "stop" })
  local times, key = math.max(2, tb.positive("times", options.times or 4)), {}
  local is_first = tb.pin("default version of loops", function() return VERSION end) == "1"
  return tb.hook {
    on_start = function(trial) trial[key] = { recent = {}, repeats = {} } end,
    on_step = function(trial, step)
      if step.kind ~= "tool_call" or not is_first and steps.is_poll(step) then return end
      local state = trial[key]
      local call = tostring(step.tool) .. "\n" .. (is_first and step.text or steps.with_arguments(step))
      local looping = false
      -- repeats[n] counts the calls in a row that were the same as the one n before.
      for round = 1, LONGEST_ROUND do
        state.repeats[round] = state.recent[round] == call and state.repeats[round] + 1 or 0
        looping = looping or state.repeats[round] >= round * (times - 1)
      end
      table.insert(state.recent, 1, call)
      state.recent[LONGEST_ROUND + 1] = nil
      if looping and not state.looping then
        trial:friction("in a loop: " .. steps.excerpt(step.text))
        if options.stop then trial:stop("in a loop") end
      end
      state.looping = looping
    end,
  }
end
