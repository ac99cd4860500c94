-- A value of a Compose file. It knows where it was written, for messages and for relative paths.
-- A scalar is cast to what its key takes, since a variable always gives text.
local tb = require "trialbox"
local native = require "trialbox.native"
local refuse = require("trialbox.refusal").raise

---@class trialbox.ComposeSource
---@field name string the file, as messages call it
---@field folder string where its relative paths start
---@field within? string the folder that they may not leave
---@field variables trialbox.ComposeVariables

---@class trialbox.ComposeNode: trialbox.YamlNode
---@field source trialbox.ComposeSource
---@field keys string the way to it, such as "services.db.image"
local Node = {}
Node.__index = Node

--- A node that stands where this one does.
---@param kind "scalar"|"list"|"map"
---@param value any
---@return trialbox.ComposeNode
function Node:like(kind, value)
  return setmetatable({ kind = kind, value = value, line = self.line, source = self.source, keys = self.keys }, Node)
end

---@param format string
---@param ... any
function Node:refuse(format, ...)
  refuse("%s:%d: %s%s", self.source.name, self.line, self.keys == "" and "" or self.keys .. ": ", format:format(...))
end

function Node:is_null()
  return self.value == nil
end

--- How many values it has, with itself.
---@return integer
function Node:count()
  local count = 1
  for _, member in pairs(self.kind ~= "scalar" and self.value or {}) do count = count + member:count() end
  return count
end

--- A mapping's members, by key. Null is an empty one.
---@return table<string, trialbox.ComposeNode>
function Node:members()
  if self.kind ~= "map" and not self:is_null() then self:refuse("must be a mapping") end
  return self.value or {}
end

--- The value at these keys, or nil if it is absent or null.
---@param key string
---@param ... string
---@return trialbox.ComposeNode?
function Node:get(key, ...)
  local member = self:members()[key]
  if not member or member:is_null() then return nil end
  return ... and member:get(...) or not ... and member or nil
end

---@param key string
---@return trialbox.ComposeNode
function Node:need(key)
  return self:get(key) or self:refuse("`%s` is missing", key) --[[@as trialbox.ComposeNode]]
end

--- Goes through a mapping in the order of its keys. With a key, it is the mapping there, if any.
---@param key? string
---@return fun(): string, trialbox.ComposeNode
function Node:each(key)
  local map = key and self:get(key) or not key and self
  local members = map and map:members() or {}
  local keys, i = tb.keys(members), 0
  return function()
    i = i + 1
    return keys[i], members[keys[i]]
  end
end

--- A list's items; any other value is a list of itself. With a key, it is the value there, if any.
---@param key? string
---@return trialbox.ComposeNode[]
function Node:items(key)
  local list = key and self:get(key) or not key and self
  if not list then return {} end
  return list.kind == "list" and list.value or { list }
end

--- Refuses a mapping that has a key beyond these and the extensions, which start with "x-".
---@param known string names with spaces between them
---@return trialbox.ComposeNode self
function Node:only(known)
  local names = {}
  for name in known:gmatch("%S+") do names[#names + 1], names[name] = name, true end
  for key, member in self:each() do
    if not (names[key] or key:find("^x%-") or member:is_null()) then
      member:refuse("this is not supported%s", native.suggest(key, names))
    end
  end
  return self
end

--- A scalar as text, in which a secret is still "\0NAME\0" (variables.lua).
---@return string
function Node:raw_text()
  local value = self.value
  if self.kind ~= "scalar" or value == nil then self:refuse("must be text") end
  return math.type(value) == "float" and tostring(math.tointeger(value) or value) or tostring(value)
end

---@return string
function Node:text()
  local text = self:raw_text()
  local secret = text:match("%z(.-)%z")
  if secret then self:refuse("the secret %s can only be the whole value of a variable in `environment`", secret) end
  return text
end

--- The text at a key, if any.
---@param key string
---@return string?
function Node:text_at(key)
  local member = self:get(key)
  return member and member:text()
end

---@param key? string as for `items`
---@return string[]
function Node:texts(key)
  local texts = {}
  for i, item in ipairs(self:items(key)) do texts[i] = item:text() end
  return texts
end

local FLAGS = { ["true"] = true, yes = true, y = true, on = true,
  ["false"] = false, no = false, n = false, off = false }

--- The flag at a key, or nil.
---@param key string
---@return boolean?
function Node:flag_at(key)
  local member = self:get(key)
  if not member then return nil end
  local flag = FLAGS[member:text():lower()]
  if flag == nil then member:refuse("must be true or false") end
  return flag
end

---@return number
function Node:number()
  local number = tonumber(self:text())
  if not number or math.abs(number) >= 2 ^ 31 then self:refuse("must be a number below 2^31") end
  return number --[[@as number]]
end

---@return integer
function Node:megabytes()
  local digits, unit = self:text():lower():match("^([%d.]+) ?([kmgt]?)i?b?$")
  local bytes = tonumber(digits or "") and tonumber(digits) * 1024 ^ (unit == "" and 0 or ("kmgt"):find(unit))
  if not bytes or bytes >= 2 ^ 60 then self:refuse('must be a size such as "512m"') end
  return math.ceil(bytes / 2 ^ 20)
end

local SECONDS = { ns = 1e-9, us = 1e-6, ms = 1e-3, s = 1, m = 60, h = 3600 }

---@return number
function Node:seconds()
  local text, sum = self:text(), 0
  local rest = #text <= 40 and text:gsub("([%d.]+)(%a+)", function(digits, unit)
    if not (tonumber(digits) and SECONDS[unit]) then return nil end
    sum = sum + tonumber(digits) * SECONDS[unit]
    return ""
  end)
  if text ~= "0" and (rest ~= "" or text == "" or sum >= 2 ^ 31) then self:refuse('must be a time such as "1m30s"') end
  return sum
end

--- A command. Text is split as by a shell, but no shell runs it. As in Compose, it ends at an operator such as `&&`.
---@return string[]
function Node:words()
  if self.kind == "list" then return self:texts() end
  local words, word, quote, escaped = {}, nil, nil, false
  for c in (self:text() .. " "):gmatch(".") do
    if not (escaped or quote) and c:find("[;&|<>]") then
      local last = word and table.concat(word)
      words[#words + 1] = not (c == ">" and (last or ""):find("^%d+$")) and last or nil
      return words
    end
    local is_plain = escaped or quote and c ~= quote and (c ~= "\\" or quote == "'")
      or not quote and not c:find("[%s\\'\"]")
    if not is_plain and c:find("%s") then
      words[#words + 1], word = word and table.concat(word), nil
    else
      word = word or {}
      word[#word + 1] = is_plain and c or nil
      if not is_plain and c ~= "\\" then quote = not quote and c or nil end
    end
    escaped = not is_plain and c == "\\"
  end
  if word then self:refuse("it ends within quotes, or with a backslash") end
  return words
end

--- Without "." and, as far as it can be, "..".
---@param path string
---@return string
function Node.clean(path)
  local parts, is_absolute = {}, path:find("^/")
  for part in path:gmatch("[^/]+") do
    if part == ".." and (#parts > 0 and parts[#parts] ~= ".." or is_absolute) then
      table.remove(parts)
    elseif part ~= "." then
      parts[#parts + 1] = part
    end
  end
  return is_absolute and "/" .. table.concat(parts, "/") or parts[1] and table.concat(parts, "/") or "."
end

--- Whether a clean path is that folder, or lies in it.
---@param path string
---@param folder string
---@return boolean
function Node.is_within(path, folder)
  if folder ~= "." and (path .. "/"):sub(1, #folder + 1) ~= folder .. "/" then return false end
  return not ((folder == "." and "/" .. path or path:sub(#folder + 1)) .. "/"):find("^/%.%./")
end

--- The file or folder that it names. Whoever wrote a Compose file gets no others of the user's.
---@param from? string where it starts, if not in the folder of its file
---@return string
function Node:path(from)
  local text, source = self:text(), self.source
  if text:find("^[/~]") or text:find("^%a[%w+.-]*://") or text:find("^git@") then
    self:refuse("%s is not a relative path, and nothing else is read", text)
  end
  local path = Node.clean((from or source.folder) .. "/" .. text)
  if source.within and (not Node.is_within(path, source.within) or native.leads_out(path, source.within)) then
    self:refuse("%s leads out of %s", text, source.within)
  end
  return path
end

--- A path that ends in "/" must be a folder.
---@param path string
---@return boolean
function Node.exists(path)
  local found = tb.glob((path:gsub("[*?[\\]", "\\%0")))[1]
  return found ~= nil and (not path:find("/$") or found:find("/$") ~= nil)
end

--- As `path`, for what must be there.
---@param from? string
---@return string
function Node:existing_path(from)
  local path = self:path(from)
  if not Node.exists(path) then self:refuse("there is no %s", path) end
  return path
end

return Node
