local tb = require "trialbox"
local steps = require "trialbox.steps"

local signs = {
  "Could not resolve host", "Temporary failure in name resolution", "Temporary failure resolving",
  "Name or service not known", "unable to resolve host", "Network is unreachable",
  "getaddrinfo EAI_AGAIN", "getaddrinfo ENOTFOUND", "CONNECT tunnel failed",
  "Tunnel connection failed", "dial tcp: lookup ", "UnknownHostException: ",
}

--- Friction for each command that found no way to the network.
---@param options? {}
---@return trialbox.Hook
return function(options)
  tb.options("tb.hooks.blocked_network", options or {}, {})
  return tb.hook {
    on_step = steps.on_result(function(trial, call, result)
      if steps.match(steps.text(result), signs) then
        steps.friction_once(trial, "no network for: " .. steps.excerpt(call.text))
      end
    end),
  }
end
