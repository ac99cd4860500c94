-- What the site's commands share.
local engine = require "trialbox.engine"
local formats = require "trialbox.formats.native"
local native = require "trialbox.site.native"

local common = { process = native.process() }

common.RESOURCES = { "trials", "memory", "cpus", "pids", "disk", "time" }

--- Ends the command with this error.
---@type fun(format: string, ...: any)
function common.fail(format, ...)
  error(format:format(...), 0)
end

--- Like `assert`, but the error has no line of Lua.
---@generic T
---@param value? T
---@param why? string
---@return T
function common.must(value, why)
  return value or error(why, 0)
end

--- Writes a line that is safe on a terminal.
---@type fun(stream: file*, format: string, ...: any)
function common.say(stream, format, ...)
  stream:write(formats.escape(format:format(...)), "\n")
end

---@type fun(resource: string, amount: integer): string
function common.format_amount(resource, amount)
  return resource == "trials" and tostring(amount) or engine.format_amount(resource, amount)
end

--- Whether the site holds new trials back.
---@return boolean
function common.is_drained()
  return native.stat(common.process.drain) ~= nil
end

--- What can't be read is empty.
---@param path string
---@param size? integer the most to read
---@return string
function common.read(path, size)
  local file <close> = io.open(path)
  return file and file:read(size or "a") or ""
end

return common
