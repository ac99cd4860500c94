-- JSON for formats. Unlike `tb.json` it prints what came from a run as it was: an object from the run or from `decode`
-- has the list of its keys as its metatable, which keeps their order and the members that are null. A whole number
-- beyond 64 bits is a userdata, and `tostring` gives its digits.
local native = require "trialbox.native"

local DEPTH_MAX = 200
local LIST = { __name = "trialbox.list" }

local json = { null = native.null, decode = require("trialbox.formats.native").decode }

--- Marks a table as a list, so that it prints as `[]` when it is empty.
---@generic T: table
---@param items T
---@return T
function json.list(items)
  return setmetatable(items, LIST)
end

--- A new object with just these members of `source`, in this order. One that is nil prints as null.
---@param source table
---@param keys string[]
---@return table
function json.pick(source, keys)
  local object = {}
  for _, key in ipairs(keys) do object[key] = source[key] end
  return setmetatable(object, keys)
end

---@param value any
---@return boolean
function json.is_object(value)
  return type(value) == "table" and value[1] == nil and (getmetatable(value) or {}).__name ~= LIST.__name
end

-- A run may come from someone else, so any of its values may have any type. These three give one that is safe to use.

---@param value any
---@return table
function json.object(value)
  return json.is_object(value) and value or {}
end

---@param value any
---@param fallback string
---@return string
function json.string(value, fallback)
  return type(value) == "string" and value or fallback
end

---@param value any
---@param fallback number
---@return number
function json.number(value, fallback)
  if type(value) == "userdata" then return tonumber(tostring(value)) or fallback end
  return type(value) == "number" and value or fallback
end

--- An object's keys: those that it was read with, in their order. Then the others, by `ranks` or else by name.
---@param object table
---@param ranks? table<string, integer>
---@return string[]
function json.keys(object, ranks)
  local keys, listed, others = {}, {}, {}
  for i, key in ipairs(getmetatable(object) or {}) do keys[i], listed[key] = key, true end
  for key in pairs(object) do
    if type(key) ~= "string" then error("a table must be a list with no gaps, or have only text keys", 0) end
    if not listed[key] then others[#others + 1] = key end
  end
  table.sort(others, ranks and function(a, b)
    if ranks[a] == ranks[b] then return a < b end
    return (ranks[a] or math.huge) < (ranks[b] or math.huge)
  end)
  return table.move(others, 1, #others, #keys + 1, keys)
end

--- Whether an object has the member, even if that is null.
---@param object table
---@param key string
---@return boolean
function json.has(object, key)
  for _, known in ipairs(getmetatable(object) or {}) do
    if known == key then return true end
  end
  return object[key] ~= nil
end

--- The text has no control character and is valid UTF-8.
---@param root any
---@param options? { indent?: boolean, order?: string[] } `order` has the keys that come first in your own tables
---@return string
function json.encode(root, options)
  local parts, ranks, indent = {}, {}, options and options.indent
  for rank, key in ipairs(options and options.order or {}) do ranks[key] = rank end

  local function add(value, depth)
    if type(value) ~= "table" then
      local name = type(value) == "userdata" and (getmetatable(value) or {}).__name
      local prints_itself = name == "trialbox.row" or name == "trialbox.digits"
      parts[#parts + 1] = prints_itself and tostring(value) or native.encode(value)
      return
    end
    if depth > DEPTH_MAX then error("a table is nested too deeply, or holds itself", 0) end
    local keys = json.is_object(value) and json.keys(value, ranks)
    local count, margin = #(keys or value), indent and "\n" .. ("  "):rep(depth) or ""
    parts[#parts + 1] = keys and "{" or "["
    for i = 1, count do
      parts[#parts + 1] = (i > 1 and "," or "") .. margin .. (indent and "  " or "") ..
        (keys and native.encode(keys[i]) .. (indent and ": " or ":") or "")
      add(value[keys and keys[i] or i], depth + 1)
    end
    parts[#parts + 1] = (count > 0 and margin or "") .. (keys and "}" or "]")
  end
  add(root, 0)
  return table.concat(parts)
end

return json
