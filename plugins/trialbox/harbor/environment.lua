-- A section of the settings and its folder, as an environment: the agent's, or a separate verifier's.
local tb = require "trialbox"
local engine = require "trialbox.engine"
local make_services = require "trialbox.harbor.services"
local read_compose = require "trialbox.harbor.compose"
local read_dockerfile = require "trialbox.compose.dockerfile"
local refuse = require("trialbox.refusal").raise
local variables = require "trialbox.harbor.variables"

local environments = {}

local COMPOSE = "/docker-compose.yaml" -- Harbor reads a file of no other name
local RESOURCES = { "cpus", "memory", "disk", "pids" }

---@class trialbox.HarborMain
---@field user string who runs the container's commands, unless the settings name another
---@field is_offline? boolean whether its Compose file leaves it no way out

--- A limit, lowered to the option `max_limits`.
---@param options trialbox.HarborOptions
---@param resource string
---@param given? string|number
---@return string|number|nil
function environments.limit(options, resource, given)
  local function measure(amount)
    local is_seconds = resource == "time" and type(amount) == "number"
    return engine.amount(resource, is_seconds and ("%.3fs"):format(amount) or tostring(amount))
  end
  local most = (options.max_limits or {})[resource]
  if not most then return given end
  local cap, why = measure(most)
  if not cap then tb.fail(("tb.harbor: `max_limits.%s`: %s"):format(resource, why)) end
  return given and (measure(given) or 0) > cap and most or given
end

--- What a section of the settings lets its phase reach, or nil if it does not say.
---@param section table
---@param options trialbox.HarborOptions
---@param main? trialbox.HarborMain
---@return table?
function environments.network(section, options, main)
  local mode, allow = section.network_mode, {}
  if mode ~= "allowlist" and section.allowed_hosts and (not mode or #section.allowed_hosts > 0) then
    refuse('task.toml: allowed_hosts needs network_mode = "allowlist"')
  end
  for i, host in ipairs(section.allowed_hosts or {}) do
    if host:find("/") then refuse("it needs a range of addresses, %s, among its allowed_hosts", host) end
    allow[i] = host:find(":") and "[" .. host .. "]" or host:lower():gsub("%.$", "")
  end
  return mode and { allow = main and main.is_offline and {} or mode == "public" and options.public or allow }
end

--- The environment itself, or its container of that name.
---@param environment trialbox.Environment
---@param name? string
---@param key string what in the settings names it
---@return table
function environments.find_service(environment, name, key)
  return (name or "main") == "main" and environment or (environment.containers or {})[name]
    or refuse('task.toml: %s names the service "%s", which it does not have', key, name)
end

--- Whether a folder of the task says how to make an image.
---@param folder trialbox.HarborFolder
---@param name string
---@return boolean
function environments.is_defined_in(folder, name)
  return folder:has(name .. "/Dockerfile") or folder:has(name .. COMPOSE)
end

local function check_machine(section, whose)
  if (section.gpus or 0) > 0 then refuse("%s needs a GPU, and a sandbox has none", whose) end
  if section.tpu then refuse("%s needs a TPU, and a sandbox has none", whose) end
  if section.os == "windows" then refuse("%s needs Windows", whose) end
end

local function make_base(context, section, name)
  local folder, options = context.folder, context.options
  local has_dockerfile = folder:has(name .. "/Dockerfile")
  local base = { swap = options.swap, default_user = "root", default_workdir = "/", keep_history = true }
  if section.docker_image and not (options.build and has_dockerfile) then
    base.image = section.docker_image
  elseif has_dockerfile then
    base.dockerfile, base.context = ("%s/%s/Dockerfile"):format(folder.path, name), folder.path .. "/" .. name
    base.network, base.time = { allow = options.public }, section.build_timeout_sec or 600
  elseif not folder:has(name .. COMPOSE) then
    refuse("it has no %s/Dockerfile and no docker_image", name)
  end
  return base
end

local function read_limits(section)
  local function size(name)
    local megabytes = section[name .. "_mb"]
    return megabytes and ("%dM"):format(math.ceil(megabytes)) or section[name]
  end
  return { memory = size "memory", disk = size "storage", cpus = section.cpus and math.ceil(section.cpus) }
end

--- Each table of limits goes over those before it.
local function merge_limits(options, ...)
  local limits = {}
  for _, given in ipairs { ... } do
    for resource, amount in pairs(given) do limits[resource] = amount end
  end
  for _, resource in ipairs(RESOURCES) do limits[resource] = environments.limit(options, resource, limits[resource]) end
  return limits
end

--- The environment, without the `time` of its limits, and what else is known of its main container.
---@param context trialbox.HarborContext
---@param section table `environment` or `verifier.environment` of the settings
---@param name string the folder that has its Dockerfile or Compose file
---@param healthcheck? table
---@return trialbox.Environment, trialbox.HarborMain
function environments.make(context, section, name, healthcheck)
  local folder, options = context.folder, context.options
  check_machine(section, section == context.settings.environment and "it" or "its verifier")
  local limits = read_limits(section)
  local baseline = environments.network(section, options)
    or { allow = section.allow_internet == false and {} or options.public }
  local environment = { base = make_base(context, section, name), limits = limits, network = baseline } ---@type table
  local dockerfile = name .. "/Dockerfile"
  local stage = folder:has(dockerfile) and read_dockerfile(folder.path .. "/" .. dockerfile, dockerfile) or {}
  local process = { entrypoint = stage.entrypoint }
  if folder:has(name .. COMPOSE) or stage.healthcheck then
    local service = read_compose(context, section, name .. COMPOSE, environment)
    environment, stage, process = service.keys, service.stage, service.process --[[@as trialbox.ComposeProcess]]
  elseif name == "environment" and not folder:has(dockerfile) and folder:has "environment/*" then
    -- Beside a ready-made image and no Dockerfile, the folder holds files for the workspace.
    environment.fixtures = { { path = folder.path .. "/environment", at = ".", keep_history = true } }
  end
  local main = { user = environment.user or stage.user or "root", is_offline = environment.network ~= baseline }
  environment.workdir = section.workdir or environment.workdir
  environment.services = make_services(process, environment.user or stage.user, healthcheck, environment.containers)
  environment.limits = merge_limits(options, limits, environment.limits, options.limits or {})
  environment.limits.time = nil
  for _, container in pairs(environment.containers or {}) do
    container.limits = merge_limits(options, options.container_limits or {}, container.limits)
  end
  variables.add(environment, section.env, options)
  return environment, main
end

return environments
