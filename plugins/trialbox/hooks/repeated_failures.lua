local tb = require "trialbox"
local steps = require "trialbox.steps"

--- Friction when one command fails `times` times, with no success of it in between.
---@param options? { times?: integer }
---@return trialbox.Hook
return function(options)
  options = tb.options("tb.hooks.repeated_failures", options or {}, { "times" })
  local times, key = tb.positive("times", options.times or 3), {}
  return tb.hook {
    on_start = function(trial) trial[key] = {} end,
    on_step = steps.on_result(function(trial, call, result)
      if steps.running_as(result) then return end
      local failures, command = trial[key], steps.text { text = steps.with_arguments(call) }
      failures[command] = steps.failed(result) and (failures[command] or 0) + 1 or nil
      if (failures[command] or 0) >= times then
        steps.friction_once(trial, "a command keeps failing: " .. steps.excerpt(call.text))
      end
    end),
  }
end
