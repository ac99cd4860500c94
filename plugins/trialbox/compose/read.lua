-- Compose files, as the agent's service and the containers beside it. docs/compose.md has the rules.
local tb = require "trialbox"
local add_links = require "trialbox.compose.links"
local add_mounts = require "trialbox.compose.mounts"
local project = require "trialbox.compose.project"
local read_service = require "trialbox.compose.service"

local CONTAINERS_MAX = require("trialbox.schema").CONTAINERS_MAX
local ONCE_TIME = "30m" -- Compose has no limit

---@class trialbox.ComposeReading: trialbox.ComposeOptions
---@field main string
---@field within? string the folder that paths may not leave
---@field beneath? table a Compose file's contents, over which the others are merged
---@field is_absent? boolean the files only say where paths start, and `beneath` is all there is
---@field folders? table<string, string> those of the agent's sandbox, by what a volume calls them
---@field verifier_folder? string the one of those that no container may have
---@field build_time? number
---@field text? string a Compose file's, which goes over the files
---@field is_like_docker? boolean see like_docker.lua

---@class trialbox.ComposeProcess
---@field entrypoint? string[] nil if only the image can tell
---@field run? string[] nil if it only idles
---@field ready? string[]
---@field time? number
---@field interval? number

local function is_enabled(node, reading)
  local profiles = node:texts "profiles"
  for _, profile in ipairs(profiles) do
    for _, wanted in ipairs(tb.join(reading.profiles)) do
      if profile == wanted then return true end
    end
  end
  return #profiles == 0
end

local function make_container(service, reading)
  local keys = service.keys
  for i, name in ipairs(keys.after) do keys.after[i] = name == reading.main and "main" or name end
  if keys.once then keys.ready, keys.interval, keys.timeout, keys.time = nil, nil, nil, ONCE_TIME end
  if keys.once and keys.restart then keys.restart = "on-failure" end
  return keys
end

--- Whether a command does nothing but keep a container up, which a sandbox does not need.
local function is_idle(argv)
  local text = table.concat(argv, " "):gsub("^[%w/]*sh %-c ", "")
  return text == "sleep infinity" or text == "tail -f /dev/null"
end

--- Takes from the agent's service what Docker would start in it. The keys that stay are an environment's.
---@return trialbox.ComposeProcess
local function take_process(main)
  local keys, stage = main.keys, main.stage
  if keys.once then main.node:refuse "a service waits for it to end, but it lasts as long as the trial" end
  if keys.time and not keys.ready then main.node:need("healthcheck"):refuse "`test` is missing" end
  local run = keys.run or not keys.entrypoint and stage.command or {}
  local process = { entrypoint = keys.entrypoint or stage.entrypoint, run = not is_idle(run) and run or nil,
    ready = keys.ready or nil, time = keys.time, interval = keys.interval }
  if keys.restart and (process.run or {})[1] then
    main.node:refuse "`restart` is not supported for a command of the agent's service"
  end
  for _, key in ipairs { "entrypoint", "run", "ready", "time", "interval", "timeout", "after", "restart" } do
    keys[key] = nil
  end
  return process
end

--- Returns the agent's service, whose keys have the `containers` beside it.
---@param paths string[]
---@param reading trialbox.ComposeReading
---@return trialbox.ComposeService
return function(paths, reading)
  local totals = { unset = {}, bytes = 0, files = 0, values = 0 }
  local whole = project.load(paths, reading, totals)
  local all, services, containers = whole:get "services" or whole:like("map", {}), {}, {}
  local main ---@type trialbox.ComposeService
  for name, node in all:each() do
    if name == reading.main or is_enabled(node, reading) then
      if #services > CONTAINERS_MAX then all:refuse("there are more than %d beside the agent's", CONTAINERS_MAX) end
      services[#services + 1] = read_service(name, all, reading, totals)
      main = name == reading.main and services[#services] or main
    end
  end
  if not main and not (reading.is_like_docker and services[1]) then
    all:refuse('there is no service "%s" for the agent; name it in the option `main`', reading.main)
  end
  add_links(services, whole, reading)
  add_mounts(services, whole, reading)
  main = main or { name = reading.main, node = all, stage = {},
    keys = { networks = {}, limits = { memory = "64M", disk = "16M", pids = 16 } } }
  main.process = take_process(main)
  for _, service in ipairs(services) do
    containers[service.name] = service ~= main and make_container(service, reading) or nil
  end
  if next(totals.unset) then
    print(("%s: not passed, and so empty: %s"):format(paths[1] or whole.source.name,
      table.concat(tb.keys(totals.unset), ", ")))
  end
  main.keys.containers = next(containers) and containers or nil
  return main
end
