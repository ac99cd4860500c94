local tb = require "trialbox"
local steps = require "trialbox.steps"

local signs = {
  ": ([%w_.+/-]+): command not found",
  "sh: %d+: ([%w_.+/-]+): not found",
  "env: (%S+): No such file",
  "timeout: failed to run command (%S+): No such file",
  "No module named '?([%w_.]+)",
  "Cannot find module '([%w@][%w_./-]*)'",
  "Cannot find package '([%w@][%w_./-]*)'",
}

--- Friction for each program or library that the agent tried and did not have.
---@param options? {}
---@return trialbox.Hook
return function(options)
  tb.options("tb.hooks.missing_tools", options or {}, {})
  return tb.hook {
    on_step = function(trial, step)
      if step.kind ~= "tool_result" then return end
      for _, sign in ipairs(signs) do
        for name in steps.text(step):gmatch(sign) do
          steps.friction_once(trial, "missing tool: " .. steps.excerpt(name:match("[%w_.+/@-]+") or name))
        end
      end
    end,
  }
end
