-- The `plan` pin of a run of format 1, which covered only some keys of its trials. Such a run is held to
-- it once more, when it is first opened with its Lua, and has the keys of each trial from then on.
local engine = require "trialbox.engine"

local function text(value)
  return (value or ""):match("^[^%z]*") .. "\0"
end

local function strings(list)
  list = type(list) == "table" and list or {}
  return ("<I8"):pack(#list) .. table.concat(list, "\0") .. (list[1] and "\0" or "")
end

local function add_start(parts, start, treatment, pinned)
  local sandbox, limits = start.sandbox, start.sandbox.limits
  table.insert(parts, ("I8I8I8I8I8I8"):pack(1, limits.memory, limits.cpus, limits.pids, limits.disk, limits.time)
    .. strings(sandbox.env) .. text(treatment.prompt) .. text(pinned.layout))
  for _, service in ipairs(sandbox.services or {}) do
    table.insert(parts, strings(service.run) .. strings(service.ready) .. strings(service.env))
  end
  table.insert(parts, pinned.layers or "")
end

local format_1 = {}

---@param plan trialbox.Plan
---@return string
function format_1.digest_as_format_1(plan)
  local parts = {}
  for t, task in ipairs(plan.tasks) do
    local verify = task.verify or plan.experiment.verify
    table.insert(parts, text(task.id) .. text(task.prompt) .. strings(task.solution and task.solution.run))
    if verify then
      local changes = verify.changes and (verify.changes[1] and verify.changes or { "/.." })
      table.insert(parts, strings(verify.run) .. strings(changes) .. strings(verify.env))
    end
    for _, arm in ipairs(plan.arms) do
      local start = plan.start_of[arm.given][t]
      add_start(parts, start, arm.given, plan.pinned[start.number])
    end
  end
  for _, arm in ipairs(plan.arms) do
    local agent = plan.experiment.agents[arm.number]
    table.insert(parts, strings(agent.run) .. strings(agent.env))
  end
  return engine.digest(table.concat(parts))
end

return format_1
