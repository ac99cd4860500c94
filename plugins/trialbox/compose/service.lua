-- What one service says of itself: its image, command, variables, limits and health check.
-- mounts.lua and links.lua have what it shares with the others.
local tb = require "trialbox"
local Node = require "trialbox.compose.node"
local architecture = require("trialbox.native").architecture
local read_dockerfile = require "trialbox.compose.dockerfile"
local variables = require "trialbox.compose.variables"

local HONOURED = [[image build pull_policy platform command entrypoint environment env_file user working_dir
  healthcheck restart cpus mem_limit pids_limit shm_size deploy scale cap_add profiles
  volumes tmpfs configs secrets depends_on links networks network_mode container_name hostname extra_hosts runtime ]]
-- These concern only the host, a terminal or the way in which Docker stops a container. A sandbox always has an init.
local NO_EFFECT = [[ports expose labels annotations logging attach develop init tty stdin_open stop_signal
  stop_grace_period mem_reservation]]
local BUILD_KEYS = "context dockerfile args target no_cache pull cache_from cache_to labels tags"

local NO_GPU, NO_PRIVILEGE = "it needs a GPU, and a sandbox has none", "a sandbox can't be given more privilege"
local REFUSED = { gpus = NO_GPU, devices = "a sandbox has none of the host's devices", privileged = NO_PRIVILEGE,
  read_only = "a sandbox's files can't be made read-only" }

-- Docker's default set, which a sandbox's root has too.
local CAPABILITIES = " AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID "
  .. "SETPCAP SETUID SYS_CHROOT "
local ARCHITECTURES = { x86_64 = "amd64", aarch64 = "arm64" }
local TRY_EVERY = 0.5

---@class trialbox.ComposeService
---@field name string
---@field node trialbox.ComposeNode
---@field stage trialbox.DockerfileStage empty if it has no Dockerfile
---@field keys table those of a container
---@field process? trialbox.ComposeProcess of the agent's service

local function check_support(node)
  for key, why in pairs(REFUSED) do
    local member = node:get(key)
    if member and member.kind == "scalar" and key ~= "gpus" and not node:flag_at(key) then node.value[key] = nil end
    if node:items(key)[1] then member:refuse("%s", why) end
    node.value[key] = nil
  end
  node:only(HONOURED .. NO_EFFECT)
  for _, added in ipairs(node:items "cap_add") do
    local name = added:text():upper():gsub("^CAP_", "")
    if not CAPABILITIES:find(" " .. name .. " ", 1, true) then added:refuse("a sandbox can't be given %s", name) end
  end
  if (node:text_at "runtime" or "runc") ~= "runc" then node:need("runtime"):refuse 'the only runtime is "runc"' end
  local platform = node:text_at "platform" or "linux"
  local system, machine = platform:match("^([^/]*)/?([^/]*)")
  if system ~= "linux" or machine ~= "" and (ARCHITECTURES[machine] or machine) ~= architecture then
    node:need("platform"):refuse("this machine is linux/%s, not %s", architecture, platform)
  end
  for _, count in ipairs(tb.join(node:items "scale", node:get "deploy" and node:need("deploy"):items "replicas")) do
    if count:number() ~= 1 then count:refuse("a service has one container") end
  end
end

--- A name with no value takes the project's, and else is left unset.
local function look_up(member, name)
  return member:is_null() and member:like("scalar", member.source.variables[name]) or member
end

local function find_for_build(node, from, reading)
  local path = node:text()
  if not (reading.is_like_docker and path:find("^/")) then return node:existing_path(from) end
  return Node.exists(path) and Node.clean(path) or node:refuse("there is no %s", path)
end

local function read_build(build, reading)
  local context = build:only(BUILD_KEYS):get "context" or build:like("scalar", ".")
  local base = { context = find_for_build(context, nil, reading), target = build:text_at "target",
    network = reading.build_network, time = reading.build_time }
  base.dockerfile = find_for_build(build:get "dockerfile" or build:like("scalar", "Dockerfile"), base.context, reading)
  for name, member in build:each "args" do
    local value = look_up(member, name)
    base.args = base.args or {}
    base.args[name] = not value:is_null() and value:text() or nil
  end
  local within = build.source.within
  local shown = within and within ~= "." and base.dockerfile:sub(#within + 2) or base.dockerfile
  return base, read_dockerfile(base.dockerfile, shown, base.target, base.args)
end

--- A service's own `build`, or that of a service that names its image the same.
local function find_build(node, services)
  local image = node:text_at "image"
  if node:get "build" or not image then return node:get "build" end
  for _, other in services:each() do
    if other:get "build" and other:text_at "image" == image then return other:get "build" end
  end
end

--- Where an image is pulled that could be built, its Dockerfile still tells what is in it.
local function read_base(node, services, reading)
  local build, image, policy = find_build(node, services), node:text_at "image", node:text_at "pull_policy"
  local base, stage = nil, {}
  if build then base, stage = read_build(build, reading) end
  if not base or image and node:get "build" and (policy == "always" or policy == "missing") then
    base = { image = image ~= "" and image or node:refuse "it has no `image` and no `build`" }
  end
  base.swap, base.default_user, base.default_workdir, base.keep_history = reading.swap, "root", "/", true
  return base, stage
end

local function read_variables(node, reading, totals)
  local all, env, secrets = {}, {}, {}
  for _, entry in ipairs(node:items "env_file") do
    local long = entry.kind == "map" and entry:only "path required format" or entry:like("map", { path = entry })
    local path, format = long:need "path", long:text_at "format"
    if format and format ~= "raw" then long:need("format"):refuse 'the only format is "raw"' end
    if long:flag_at "required" ~= false or Node.exists(path:path()) then
      variables.read_file(path:existing_path(), all, entry.source.variables, totals, format == "raw")
    end
  end
  for name, value in pairs(all) do all[name] = node:need("env_file"):like("scalar", value) end
  for name, member in node:each "environment" do all[name] = look_up(member, name) end
  for _, name in ipairs(tb.keys(all)) do
    local value = all[name]
    if name == "" or name:find("=") then value:refuse('"%s" is not a variable\'s name', name) end
    local secret = not value:is_null() and value:raw_text():match("^%z([^%z]*)%z$")
    secrets[name] = secret and reading.secrets[secret] or nil
    env[name] = not secret and not value:is_null() and value:text() or nil
  end
  return env, next(secrets) and secrets or nil
end

--- An amount that is 0 or less stands for no limit, and so for the default here.
local function read_limits(node)
  local deploy = (node:get "deploy" or node:like("map", {})):only "resources replicas labels restart_policy"
  local resources = (deploy:get "resources" or deploy:like("map", {})):only "limits reservations"
  local given = (resources:get "limits" or resources:like("map", {})):only "cpus memory pids"
  local reserved = resources:get "reservations"
  if reserved and reserved:items("devices")[1] then reserved:need("devices"):refuse(NO_GPU) end
  if reserved then reserved:only "cpus memory devices" end
  local function amount(key, short, read)
    local member = given:get(key) or node:get(short)
    local number = member and math.ceil(read(member))
    return number and number > 0 and number or nil
  end
  local memory = amount("memory", "mem_limit", Node.megabytes)
  -- /dev/shm holds half of a sandbox's memory, so with no limit given that is made enough.
  local shared = node:get "shm_size" and node:need("shm_size"):megabytes() or 0
  if not memory and shared > 1024 then memory = 2 * shared end
  if memory and shared > memory / 2 then node:need("shm_size"):refuse "/dev/shm holds at most half of the memory" end
  return { cpus = amount("cpus", "cpus", Node.number), pids = amount("pids", "pids_limit", Node.number),
    memory = memory and ("%dM"):format(memory) }
end

--- The command of a health check, or false if it turns the check off.
local function read_test(test, shell)
  local words = test.kind == "list" and test:texts() or { "CMD-SHELL", test:text() }
  local form = table.remove(words, 1)
  if form == "NONE" then return false end
  if form ~= "CMD" and form ~= "CMD-SHELL" or #words == 0 then
    test:refuse "a list must be NONE, or CMD or CMD-SHELL and a command"
  end
  return form == "CMD" and words or tb.join(shell or { "/bin/sh", "-c" }, words)
end

--- The service's health check goes over that of its Dockerfile. With no `ready`, a container has its image's.
local function add_health(keys, node, stage)
  local given = node:get "healthcheck" or node:like("map", {})
  local check = given:like("map", {})
  for key, value in pairs(stage.healthcheck or {}) do
    local words = type(value) == "table" and {} or nil
    for i, word in ipairs(words and value or {}) do words[i] = given:like("scalar", word) end
    check.value[key] = words and given:like("list", words) or given:like("scalar", value)
  end
  for key, member in given:each() do check.value[key] = member end
  local test = check:only("test interval timeout retries start_period start_interval disable"):get "test"
  keys.ready = not check:flag_at "disable" and test and read_test(test, stage.shell)
  if keys.ready == false or not next(check.value) then return end
  local function amount(key, default, read)
    local number = check:get(key) and read(check:need(key)) or 0
    return number > 0 and number or default
  end
  local interval, timeout = amount("interval", 30, Node.seconds), amount("timeout", 30, Node.seconds)
  local grace, retries = amount("start_period", 0, Node.seconds), amount("retries", 3, Node.number)
  keys.time = math.ceil(grace + retries * (interval + timeout))
  keys.interval, keys.timeout = math.max(math.min(interval, TRY_EVERY), 0.01), math.max(timeout, 0.01)
end

local RESTARTS = { always = "always", ["unless-stopped"] = "always", any = "always", ["on-failure"] = "on-failure",
  no = false, none = false, ["false"] = false }

local function read_restart(node)
  local policy = node:get("deploy", "restart_policy") or node:get "restart"
  if not policy then return nil end
  local word = policy.kind ~= "map" and policy:text() or policy:only("condition"):text_at "condition" or "any"
  if RESTARTS[word] == nil then policy:refuse('"%s" is not supported', word) end
  return RESTARTS[word] or nil
end

---@param name string
---@param services trialbox.ComposeNode all of the project's
---@param reading trialbox.ComposeReading
---@param totals trialbox.ComposeTotals
---@return trialbox.ComposeService
return function(name, services, reading, totals)
  local given = services:members()[name]
  local node = given:like("map", {})
  for key, member in given:each() do node.value[key] = member end
  for _, key in ipairs(tb.join(reading.ignore)) do node.value[key] = nil end
  check_support(node)
  local base, stage = read_base(node, services, reading)
  local keys = { base = base, limits = read_limits(node), restart = read_restart(node) }
  for key, from in pairs { user = "user", workdir = "working_dir" } do
    keys[key] = node:text_at(from) ~= "" and node:text_at(from) or nil
  end
  if keys.workdir and not keys.workdir:find("^/") then node:need("working_dir"):refuse "must be an absolute path" end
  keys.entrypoint = node:get "entrypoint" and node:need("entrypoint"):words()
  keys.run = node:get "command" and node:need("command"):words()
  if keys.entrypoint and keys.entrypoint[1] == "" then keys.entrypoint = {} end
  keys.env, keys.secrets = read_variables(node, reading, totals)
  add_health(keys, node, stage)
  return { name = name, node = node, stage = stage, keys = keys }
end
