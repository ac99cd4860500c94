-- What a run needs on other machines, for its job spec (host/run/remote/job_spec.c). No plugin can replace this file.
local TRIAL_OVERHEAD = 60 * 1000 -- milliseconds for starting, collecting and tearing down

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

return { needs = needs }
