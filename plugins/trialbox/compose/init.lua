-- tb.compose: Compose files as an environment. docs/compose.md has the rules.
local tb = require "trialbox"
local read = require "trialbox.compose.read"
local refusal = require "trialbox.refusal"

local OPTION_TYPES = { main = "string", env = "table", secrets = "table", profiles = "table", ignore = "table",
  swap = "table", network = "table", build_network = "table" }
local LISTS = { profiles = true, ignore = true }

---@return trialbox.ComposeReading
local function read_options(given)
  local options = { main = "main" }
  for key, value in pairs(tb.options("tb.compose", given, tb.keys(OPTION_TYPES))) do
    options[key] = LISTS[key] and tb.join(value) or value
    if type(options[key]) ~= OPTION_TYPES[key] then
      tb.fail(("tb.compose: `%s` must be a %s"):format(key, OPTION_TYPES[key]))
    end
  end
  return options
end

---@param given trialbox.Strings
---@param options? trialbox.ComposeOptions
---@param served? { text?: string } for like_docker.lua
---@return trialbox.Environment
return function(given, options, served)
  local paths, reading = tb.join(given), read_options(options or {})
  reading.is_like_docker, reading.text = served ~= nil, served and served.text
  for i = 1, math.max(#paths, reading.text and 0 or 1) do
    if type(paths[i]) ~= "string" or paths[i] == "" then
      tb.fail("tb.compose takes a file's path, or a list of them")
    end
  end
  local main, why = refusal.catch(read, paths, reading)
  if not main then tb.fail("tb.compose: " .. why) end
  ---@cast main -nil
  local environment, process = main.keys, main.process --[[@as trialbox.ComposeProcess]]
  local run = process.run and tb.join(process.entrypoint, process.run)
    or (process.entrypoint or {})[1] and tb.join(process.entrypoint, { "sleep", "infinity" }) or {}
  if run[1] or process.ready then
    environment.services = { { id = main.name, run = run[1] and run, ready = process.ready, time = process.time,
      interval = process.interval } }
  end
  return environment
end
