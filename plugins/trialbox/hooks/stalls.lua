local tb = require "trialbox"

--- Friction for each stretch of `seconds` or more with no step.
---@param options? { seconds?: number }
---@return trialbox.Hook
return function(options)
  options = tb.options("tb.hooks.stalls", options or {}, { "seconds" })
  local seconds, key = tb.positive("seconds", options.seconds or 120), {}

  local function check(trial, now)
    local gap = now - (trial[key] or 0)
    if gap >= seconds then trial:friction(("stalled: no step for %.0f s"):format(gap)) end
    trial[key] = now
  end

  return tb.hook {
    on_step = function(trial, step) check(trial, step.time) end,
    -- A step's time, unlike `seconds`, includes what the agent lost to others.
    on_finish = function(trial, result) check(trial, (result.seconds or 0) + (result.seconds_given_back or 0)) end,
  }
end
