-- A task's Compose file, which Harbor merges over a service `main` of its own.
local read = require "trialbox.compose.read"
local variables = require "trialbox.harbor.variables"

-- Harbor mounts folders of the host at these, and gives both ends of each to a Compose file as variables.
local LOGS = { AGENT_LOGS = "/logs/agent", ARTIFACTS = "/logs/artifacts", VERIFIER_LOGS = "/logs/verifier" }

--- What ${NAME} sees: the options, the section's `env` over them, and Harbor's own over both.
local function gather_variables(section, options, limits, image)
  local seen, folders = { env = {}, secrets = {} }, {}
  for key, copy in pairs(seen) do
    for name, value in pairs(options[key]) do copy[name] = value end
  end
  variables.add(seen, section.env, options)
  local own = { CONTEXT_DIR = ".", MAIN_IMAGE_NAME = "harbor-main", PREBUILT_IMAGE_NAME = image, CPUS = limits.cpus,
    MEMORY = limits.memory }
  for name, path in pairs(LOGS) do
    own[("HOST_%s_PATH"):format(name)], own[("ENV_%s_PATH"):format(name)], folders[path] = path, path, path
  end
  for name, value in pairs(own) do seen.env[name], seen.secrets[name] = value, nil end
  return seen, folders
end

---@param context trialbox.HarborContext
---@param section table the settings of the environment
---@param file string the Compose file's path in the task's folder, which need not have it
---@param plain trialbox.Environment the environment as it is without the file
---@return trialbox.ComposeService
return function(context, section, file, plain)
  local options, base = context.options, plain.base --[[@as trialbox.Base]]
  local seen, folders = gather_variables(section, options, plain.limits, base.image)
  local has_dockerfile = context.folder:has(file:match("^.*/") .. "Dockerfile")
  local main = { command = { "sh", "-c", "sleep infinity" }, image = base.image,
    pull_policy = base.image and "missing" or "build", build = has_dockerfile and { context = "." } or nil }
  return read({ context.folder.path .. "/" .. file }, { main = "main", beneath = { services = { main = main } },
    is_absent = not context.folder:has(file),
    within = context.folder.path, env = seen.env, secrets = seen.secrets, folders = folders, ignore = options.ignore,
    swap = options.swap, network = plain.network, build_network = { allow = options.public },
    verifier_folder = LOGS.VERIFIER_LOGS, build_time = section.build_timeout_sec or 600 })
end
