local tb = require "trialbox"

--- An agent that runs each task's reference solution.
---@param options? { id?: string }
---@return trialbox.Agent
return function(options)
  options = tb.options("tb.agents.solution", options or {}, { "id" })
  return { id = options.id or "solution", solves = true }
end
