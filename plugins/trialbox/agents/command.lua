local tb = require "trialbox"

--- An agent that is a command. It gets the prompt on standard input.
---
--- A program such as "./my-agent" is the workspace's if that has one, and else the file beside the
--- experiment, which is then brought along.
---@param agent trialbox.Agent
---@return trialbox.Agent
return function(agent)
  if type(agent) ~= "table" then tb.fail("tb.agents.command takes a table with `run`") end
  agent.id = agent.id or "command"
  local run = agent.run
  local first = type(run) == "table" and run[1] or run
  local program = type(first) == "string" and first:match("^%./([%w_][%w_.+/-]*)")
  if not program or agent.files or #tb.glob(program) == 0 then return agent end

  agent.files = { { path = program, at = program, executable = true } }
  local choice = ('"$(test -e ./%s && echo . || echo /agent)"'):format(program)
  if type(run) == "table" then
    local script = ('exec %s/%s "$@"'):format(choice, program)
    agent.run = tb.join({ "sh", "-c", script, "sh" }, table.move(run, 2, #run, 1, {}))
  elseif type(run) == "string" then
    agent.run = choice .. run:sub(2)
  end
  return agent
end
