local tb = require "trialbox"

--- An agent that is a Lua function: `run = function(sandbox, trial) ... end`.
---@param agent trialbox.Agent
---@return trialbox.Agent
return function(agent)
  if type(agent) ~= "table" or type(agent.run) ~= "function" then
    tb.fail("tb.agents.lua takes a table whose `run` is a function")
  end
  agent.id = agent.id or "lua"
  return agent
end
