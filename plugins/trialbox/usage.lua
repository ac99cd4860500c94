-- Notes in a trial's result which of its treatment's tools, skills and MCP servers the agent used.
local steps = require "trialbox.steps"

local usage = {}

--- The key of a trial's additions, and of whether each was used.
local STATE = {}

local kinds = {
  tools = { note = "used_tool_",
    uses = function(step, name) return steps.programs(steps.text(step))[name] end },
  skills = { note = "used_skill_",
    uses = function(step, name)
      local input = type(step.input) == "table" and step.input or {}
      return (tostring(step.tool):lower():find("skill") and (input.skill or input.name) == name)
        or step.text:find("/" .. name .. "/SKILL.md", 1, true)
    end },
  mcp = { note = "used_mcp_",
    uses = function(step, name) return tostring(step.tool):match("^mcp__?([%w-]+)") == name end },
}

--- Notes what a tool call used. The hook does so for each step; an agent's plugin may add calls
--- that only its program's own output shows.
---@param trial trialbox.Trial
---@param step trialbox.Step
function usage.note(trial, step)
  local state = trial[STATE]
  for i, addition in ipairs(state and state.additions or {}) do
    local kind = kinds[addition.kind]
    state.used[i] = state.used[i] or (step.kind == "tool_call" and kind.uses(step, addition.name) and true) or false
    trial:annotate(kind.note .. addition.name, state.used[i])
  end
end

---@param additions table<string, { kind: "tools"|"skills"|"mcp", name: string }[]> by treatment
---@return trialbox.Hook
function usage.hook(additions)
  return {
    on_start = function(trial) trial[STATE] = { additions = additions[trial.treatment], used = {} } end,
    on_step = usage.note,
  }
end

return usage
