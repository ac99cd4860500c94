-- The little that a service's settings depend on in its Dockerfile. The engine builds the image.
local tb = require "trialbox"
local parse = require("trialbox.native").dockerfile
local refusal = require "trialbox.refusal"

---@class trialbox.DockerfileStage
---@field entrypoint? string[] empty if it clears that of its base
---@field command? string[]
---@field ports? string what EXPOSE names, with spaces between
---@field user? string
---@field healthcheck? table<string, string|string[]> in the form of a Compose file's
---@field shell? string[] what runs a command that is given as text

local SHELL = { "/bin/sh", "-c" }

--- Puts in the values of $NAME, ${NAME} and ${NAME:-default}, and takes quotes away.
---@type fun(text: string, values: table<string, string>): string
local function expand(text, values)
  return (text:gsub("%$([%a_][%w_]*)", "${%1}"):gsub("%${([%w_]+):?%-?([^}]*)}", function(name, default)
    return (values[name] or "") ~= "" and values[name] or default
  end):gsub("[\"']", ""))
end

--- Notes what an ARG or ENV sets. `globals` are the ARGs before the first FROM, and `given` those of the build.
---@type fun(instruction: table, values: table<string, string>, globals: table<string, string>, given: table)
local function assign(instruction, values, globals, given)
  local is_argument = instruction.keyword == "ARG"
  local text = is_argument and instruction.text or instruction.text:gsub("^([%w_]+)%s+", "%1=")
  for name, sign, value in text:gmatch("([%w_]+)(=?)(%S*)") do
    values[name] = is_argument and given[name] or sign ~= "" and expand(value, values) or values[name] or globals[name]
  end
end

local function read_healthcheck(instruction)
  local command = instruction.text:match("^[Cc][Mm][Dd]%s+(.*)")
  local as_command = command and parse("FROM x\nCMD " .. command, "")
  local list = as_command and as_command[2].list
  local check = { test = list and { "CMD", table.unpack(list) } or command or { "NONE" } }
  for _, flag in ipairs(instruction.flags) do
    local name, value = flag:match("^([^=]*)=?(.*)")
    check[name:gsub("%-", "_")] = value
  end
  return check
end

--- What a stage sets, or inherits from earlier ones. Refuses a file that can't be parsed.
---@param path string
---@param name string what messages call the file
---@param target? string the stage, if not the last
---@param arguments? table<string, string> those of the build
---@return trialbox.DockerfileStage
return function(path, name, target, arguments)
  local instructions, why = parse(refusal.load(path, "bytes"), name)
  if not instructions then refusal.raise("%s", why) end
  local globals = {}
  local stages, stage = {}, { values = globals }
  for _, instruction in ipairs(instructions) do
    local keyword, text = instruction.keyword, instruction.text
    if keyword == "FROM" then
      local from, alias = expand(text, globals):lower():match("^(%S*)(.*)")
      stage = setmetatable({ values = setmetatable({}, { __index = (stages[from] or {}).values }) },
        { __index = stages[from] })
      stages[alias:match("^%s+as%s+(%S+)") or stage] = stage
    elseif keyword == "ENTRYPOINT" then
      local argv = instruction.list or tb.join(stage.shell or SHELL, text)
      stage.entrypoint = (argv[1] or "") ~= "" and argv or {}
      stage.command = rawget(stage, "command") or {} -- an inherited CMD was meant for another entry point
    elseif keyword == "CMD" then
      stage.command = instruction.list or tb.join(stage.shell or SHELL, text)
    elseif keyword == "SHELL" then
      stage.shell = instruction.list
    elseif keyword == "EXPOSE" then
      stage.ports = (stage.ports or "") .. " " .. expand(text, stage.values)
    elseif keyword == "USER" then
      stage.user = expand(text, stage.values):match("%S+")
    elseif keyword == "HEALTHCHECK" then
      stage.healthcheck = read_healthcheck(instruction)
    elseif keyword == "ARG" or keyword == "ENV" then
      assign(instruction, stage.values, globals, arguments or {})
    end
  end
  if target and not stages[target:lower()] then refusal.raise('%s has no stage "%s"', name, target) end
  return target and stages[target:lower()] or stage
end
