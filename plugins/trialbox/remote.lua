-- What a run needs on other machines, for its job spec (host/run/remote/job_spec.c), and what follows each round
-- (host/run/remote/round.c). No plugin can replace this file.
local TRIAL_OVERHEAD = 60 * 1000 -- milliseconds for starting, collecting and tearing down
local IDLE_ROUNDS_MAX = 3
local DRIFT_MAX = 100

--- A list, and a function that adds a text to it unless that is nil or is there already.
---@return string[], fun(text?: string)
local function new_set()
  local list, seen = {}, {}
  return list, function(text)
    if text and not seen[text] then list[#list + 1], seen[text] = text, true end
  end
end

--- The variables and files that hold its keys and secrets. Only keys that an arm or a judge uses count, since the
--- predefined providers name others.
---@type fun(summary: table): string[], string[]
local function find_secrets(summary)
  local variables, add_variable = new_set()
  local files, add_file = new_set()
  for _, use in ipairs(summary.models) do
    add_variable(use.key_env)
    add_variable(use.key_folder_env)
    for _, name in ipairs(use.cloud_variables or {}) do add_variable(os.getenv(name) and name) end
    add_file(use.key_file)
  end
  for _, secret in ipairs(summary.secrets) do
    add_variable(secret.env)
    add_file(secret.file)
  end
  return variables, files
end

--- Turns at a live service are taken within one process, so such a run has one worker.
---@param summary table of the plan, from plan/summary.lua
---@return table
local function needs(summary)
  local largest, variables, files = summary.largest, find_secrets(summary)
  return { locations = summary.locations, variables = variables, files = files,
    trial = { cpus = largest.cpus, memory = largest.memory, time = largest.time + TRIAL_OVERHEAD },
    alone = summary.has_live_services or nil }
end

--- A status may have come from a hostile machine, and the job spec is a file, so any value may have any type.
---@type fun(value: any, kind: type): any
local function only(value, kind)
  return type(value) == kind and value or nil
end

---@class trialbox.RoundEnd
---@field nodes string[] those that hold a copy of the run
---@field drift string[] how they differ from the run's pins
---@field spec table the keys of the job spec that change
---@field stop? string why no round may follow

--- `statuses` has what each worker last said (host/run/remote/status.h), and `taken` counts the round's rows.
---@param round { statuses: any[], spec: table, taken: integer, stop?: string }
---@return trialbox.RoundEnd
local function end_round(round)
  local nodes, add_node = new_set()
  local drift, add_drift = new_set()
  local excluded, exclude = new_set()
  local spec, stop = {}, nil
  for _, node in ipairs(only(round.spec.excluded, "table") or {}) do exclude(node) end
  for _, given in ipairs(round.statuses) do
    local status = only(given, "table") or {}
    local node = only(status.node, "string") or ""
    if status.admitted == true then add_node(node) end
    if only(status.error, "string") then
      exclude(node)
      spec.excluded, spec.trouble = excluded, status.error
    end
    if status.proved == true then spec.prove = false end
    stop = stop or only(status.stop, "string")
    for _, line in ipairs(only(status.drift, "table") or {}) do
      if #drift < DRIFT_MAX then add_drift(only(line, "string")) end
    end
  end
  local has_advanced = round.taken > 0 or spec.prove == false
  spec.idle = has_advanced and 0 or (only(round.spec.idle, "number") or 0) + 1
  local stalled = spec.idle >= IDLE_ROUNDS_MAX and ("%d rounds in a row finished no trial"):format(IDLE_ROUNDS_MAX)
  return { nodes = nodes, drift = drift, spec = spec, stop = stop or round.stop or stalled or nil }
end

return { needs = needs, end_round = end_round }
