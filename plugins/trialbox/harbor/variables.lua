-- A task's `env` tables. ${NAME} sees what the experiment passes, and never the caller's variables.
local tb = require "trialbox"

--- The variables and secrets that a table stands for, or nil and the name that was not passed.
---@param templates? table<string, string>
---@param passed { env: trialbox.Variables, secrets: trialbox.Secrets }
---@return trialbox.Variables?, trialbox.Secrets|string
return function(templates, passed)
  local env, secrets = {}, {}
  templates = templates or {}
  for _, name in ipairs(tb.keys(templates)) do
    local template = templates[name]
    local wanted, default = template:match("^%${([^}:]+):%-(.*)}$")
    wanted = wanted or template:match("^%${([^}:]+)}$")
    if not wanted then
      env[name] = template
    elseif passed.secrets[wanted] then
      secrets[name] = passed.secrets[wanted]
    elseif passed.env[wanted] ~= nil or default then
      env[name] = passed.env[wanted] == nil and default or passed.env[wanted]
    else
      return nil, wanted
    end
  end
  return env, secrets
end
