-- The kinds of value that schema.lua is written in: records, lists, maps, text and numbers.
--
-- A kind checks what a user wrote, and returns it as a new, plain value. It reads tables raw, so none of
-- the user's code runs. A mistake is raised with its file, its line and the keys that lead to it.
local engine = require "trialbox.engine"
local native = require "trialbox.native"

local next, type, rawget, math_type = next, type, rawget, math.type

---@class trialbox.Kind
---@field name string as the annotations have it
---@field check fun(written: any): any
---@field merge? fun(earlier: any, later: any): any without it, the later value replaces the earlier

---@class trialbox.Key
---@field [1] string its name, with `?` after it if it may be left out
---@field [2] trialbox.Kind
---@field [3] string its meaning, for the reference
---@field default? any
---@field left_out? string why the trial's digest does not cover it

---@class trialbox.Record: trialbox.Kind
---@field keys trialbox.Key[] its parent's first
---@field parent? trialbox.Record
---@field about? string for the reference
---@field left_out table<string, string>
---@field defaults table<string, any>

local kinds = {}

--- Every record that has a name, in the order of their making.
---@type trialbox.Record[]
kinds.records = {}

--- What `tb.json.encode` writes as `[]`. It is shared, so nothing may be added to it.
kinds.EMPTY = native.decode "[]"

-- The way to the value that is being checked: `keys[n]` was taken from `tables[n]`.
local tables, keys, depth = {}, {}, 0
local has_lines = false

local function path()
  local text = ""
  for n = 1, depth do
    local key = keys[n]
    text = math_type(key) and text .. "[" .. key .. "]" or n > 1 and text .. "." .. key or key
  end
  return text
end

--- Raises a mistake at the line of `key` in `written`, which is the table `level` keys deep.
local function raise(message, written, key, level)
  if depth > 0 then message = path() .. ": " .. message end
  if has_lines then
    message = engine.line(engine.origin(written), key, math_type(keys[level]) ~= nil) .. ": " .. message
  end
  error(message, 0)
end

--- Raises a mistake in the value that is being checked.
---@param format string
function kinds.fail(format, ...)
  local message, n = format:format(...), depth
  for level = depth, 1, -1 do
    n = level
    if not math_type(keys[n]) then break end
    local item = rawget(tables[n], keys[n])
    if type(item) == "table" then raise(message, item, nil, n) end
  end
  raise(message, tables[n], keys[n], n - 1)
end
local fail = kinds.fail

--- Gives the value, or else raises `why` as a mistake. For the engine's checks, which return both.
---@generic T
---@param value T?
---@param why? string
---@return T
function kinds.must(value, why)
  if not value then fail("%s", why) end
  return value
end

---@param what string
---@param written any
function kinds.expected(what, written)
  fail("must be %s, not %s%s", what, written == nil and "" or "a ", type(written))
end
local expected = kinds.expected

--- The key of the value that is being checked.
---@return string
function kinds.key()
  return keys[depth]
end

--- Where the value that is being checked was written, for `engine.fail_at`.
---@param written any
---@return string
function kinds.where(written)
  return engine.origin(type(written) == "table" and written or tables[depth]) .. " " .. path()
end

--- Checks a whole value. With `lines`, a mistake starts with its file and line.
---@param kind trialbox.Kind
---@param written any
---@param lines? boolean
---@return any
function kinds.check(kind, written, lines)
  depth, has_lines = 0, lines or false
  return kind.check(written)
end

---@param original table
---@return table
function kinds.copy(original)
  local copy = {}
  for key, value in next, original do copy[key] = value end
  return copy
end

--- One table with the members of several, no two of which may have the same key.
---@param parts table[]
---@return table
function kinds.combine(parts)
  local whole = {}
  for _, part in ipairs(parts) do
    for key, value in next, part do
      if whole[key] ~= nil then error(('two parts have the key "%s"'):format(key)) end
      whole[key] = value
    end
  end
  return whole
end

--- The keys of a table that may have only text keys, sorted.
local function names_in(written)
  local names = {}
  for key in next, written do
    if type(key) ~= "string" then raise("holds a value with no key; write it as name = value", written, nil, depth) end
    names[#names + 1] = key
  end
  table.sort(names)
  return names
end

--- A kind that goes on from what another has checked. `refine` may return a value to take its place.
---@param kind trialbox.Kind
---@param refine fun(value: any, written: any): any
---@param name? string
---@return trialbox.Kind
function kinds.refine(kind, refine, name)
  local check = kind.check
  return { name = name or kind.name, merge = kind.merge, check = function(written)
    local value = check(written)
    return refine(value, written) or value
  end }
end

--- A kind whose mistakes go to `note`, so that checking goes on. The value is then `false`.
---@param kind trialbox.Kind
---@param note fun(written: any, message: string)
---@return trialbox.Kind
function kinds.noting(kind, note)
  return { name = kind.name, check = function(written)
    local level = depth
    local ok, value = pcall(kind.check, written)
    depth = level
    if not ok then note(written, value) end
    return ok and value
  end }
end

--- The same kind, merged in another way.
---@param kind trialbox.Kind
---@param merge? fun(earlier: any, later: any): any
---@return trialbox.Kind
function kinds.merged(kind, merge)
  return { name = kind.name, check = kind.check, merge = merge }
end

--- A list, for which one item alone will do.
---@param item trialbox.Kind
---@param name? string
---@return trialbox.Kind
function kinds.list(item, name)
  local check = item.check
  name = name or (item.name:find("|") and "(" .. item.name .. ")" or item.name) .. "[]"
  return { name = name, check = function(written)
    if type(written) ~= "table" then return { check(written) } end
    local count, others = 0, false
    for key in next, written do
      if math_type(key) == "integer" then count = count + 1 else others = true end
    end
    if count == 0 then return others and { check(written) } or kinds.EMPTY end
    if others then fail("must be a list, with no named keys beside its items") end
    local list, n = {}, depth + 1
    tables[n], depth = written, n
    for i = 1, count do
      local value = rawget(written, i)
      keys[n] = i
      if value == nil then fail("is nil; is a name misspelled?") end
      list[i] = check(value)
    end
    depth = n - 1
    return list
  end }
end

--- Values by names of the user's choice. A later value replaces an earlier one, unless their kind merges, and
--- `false` removes it.
---@param item trialbox.Kind
---@param name? string
---@return trialbox.Kind
function kinds.map(item, name)
  local function check(written)
    if type(written) ~= "table" then expected("a table", written) end
    local names, map, n = names_in(written), {}, depth + 1
    tables[n], depth = written, n
    for _, key in ipairs(names) do
      keys[n] = key
      map[key] = item.check(rawget(written, key))
    end
    depth = n - 1
    return map
  end
  local function merge(earlier, later)
    local map = kinds.copy(earlier or {})
    for key, value in next, later do
      map[key] = value and item.merge and item.merge(map[key], value) or value or nil
    end
    return map
  end
  return { name = name or ("table<string, %s>"):format(item.name), check = check, merge = merge }
end

---@param kind trialbox.Kind
---@return trialbox.Kind
function kinds.or_false(kind)
  return { name = kind.name .. "|false", merge = kind.merge,
    check = function(written) return written and kind.check(written) end }
end

local function refuse_keys(written, reasons)
  for _, key in ipairs(type(written) == "table" and names_in(written) or {}) do
    if reasons[key] then raise(('"%s" can\'t be given: %s'):format(key, reasons[key]), written, key, depth) end
  end
end

--- A record's kind without some of its keys, each of which is refused with its reason.
---@param kind trialbox.Kind
---@param reasons table<string, string>
---@return trialbox.Kind
function kinds.without(kind, reasons)
  return { name = kind.name, merge = kind.merge, check = function(written)
    refuse_keys(written, reasons)
    return kind.check(written)
  end }
end

local function fail_unknown(written, names, by_name, refused)
  refuse_keys(written, refused or {})
  for _, key in ipairs(names_in(written)) do
    if not by_name[key] then
      local hint = native.suggest(key, names)
      if hint == "" then hint = "; the keys here are " .. table.concat(names, ", ") end
      raise(('unknown key "%s"%s'):format(key, hint), written, key, depth)
    end
  end
end

--- A table with these keys and no others. Records merge key by key, each by its own kind.
---
--- With `located`, the value has `where`, for mistakes that show only later. With `merged`, its defaults
--- are left for whoever merges it. A value with keys that are left out of the digest has them in the
--- `left_out` of its metatable. `refused` says why it lacks a key that users may expect.
---@param name? string nil for one that the annotations spell out in place
---@param definition { about?: string, parent?: trialbox.Record, located?: boolean, merged?: boolean, refused?: table }
---@return trialbox.Record
function kinds.record(name, definition)
  local parent, located = definition.parent, definition.located
  local all = table.move(definition, 1, #definition, parent and #parent.keys + 1 or 1,
    parent and kinds.copy(parent.keys) or {})
  local names, by_name, checks, required, inline = {}, {}, {}, {}, {}
  local left_out, defaults = { where = located and "It is only for messages" or nil }, {}
  for i, key in ipairs(all) do
    local plain = key[1]:byte(-1) == 63 and key[1]:sub(1, -2) or key[1]
    names[i], by_name[plain], checks[i], required[i] = plain, key[2], key[2].check, plain == key[1]
    left_out[plain], defaults[plain] = key.left_out, key.default
    if not name then inline[i] = key[1] .. ": " .. key[2].name end
  end
  local metatable = next(left_out) and { left_out = left_out }
  local filled = not definition.merged and next(defaults) and defaults

  local function check(written)
    if type(written) ~= "table" then expected("a table", written) end
    for key in next, written do
      if not by_name[key] then fail_unknown(written, names, by_name, definition.refused) end
    end
    local raw = getmetatable(written) and kinds.copy(written) or written
    local value, n = filled and kinds.copy(filled) or {}, depth + 1
    if located then value.where = kinds.where(written) end
    tables[n], depth = written, n
    for i = 1, #names do
      local key = names[i]
      local member = raw[key]
      if member ~= nil then
        keys[n] = key
        value[key] = checks[i](member)
      elseif required[i] then
        depth = n - 1
        raise(('"%s" is missing'):format(key), written, nil, depth)
      end
    end
    depth = n - 1
    return metatable and setmetatable(value, metatable) or value
  end

  local function merge(earlier, later)
    local value = kinds.copy(earlier or {})
    for key, member in next, later do
      local how = key ~= "where" and by_name[key].merge
      if how then value[key] = how(value[key], member) else value[key] = member end
    end
    return metatable and setmetatable(value, metatable) or value
  end

  local record = {
    name = name and "trialbox." .. name or "{ " .. table.concat(inline, ", ") .. " }",
    check = check, merge = definition.merged and merge or nil,
    keys = all, parent = parent, about = definition.about, left_out = left_out, defaults = defaults,
  }
  if name then kinds.records[#kinds.records + 1] = record end
  return record
end

local function check_bytes(written)
  if type(written) == "string" then return written end
  if math_type(written) ~= "integer" then expected("text", written) end
  return tostring(written)
end

local function check_text(written)
  local text = type(written) == "string" and written or check_bytes(written)
  if text:find("\0", 1, true) then fail("may not hold a NUL") end
  return text
end

--- Any bytes. Here and in `text`, a whole number counts as its digits.
kinds.bytes = { name = "string", check = check_bytes }
kinds.text = { name = "string", check = check_text }

--- Text that is not empty.
kinds.name = { name = "string", check = function(written)
  if written == "" then fail("may not be empty") end
  return check_text(written)
end }

kinds.flag = { name = "boolean", check = function(written)
  if type(written) ~= "boolean" then expected("true or false", written) end
  return written
end }

kinds.count = { name = "integer", check = function(written)
  local count = math.tointeger(tonumber(written))
  if not count or count < 1 then fail("must be a whole number above 0") end
  return count
end }

kinds.number = { name = "number", check = function(written)
  if type(written) ~= "number" then expected("a number", written) end
  if written - written ~= 0 then fail("must be a finite number") end
  return math.tointeger(written) or written
end }

---@param name string its signature
---@return trialbox.Kind
function kinds.callback(name)
  return { name = name, check = function(written)
    if type(written) ~= "function" then expected("a function", written) end
    return written
  end }
end

---@param choices string[]
---@return trialbox.Kind
function kinds.choice(choices)
  return kinds.refine(kinds.text, function(text)
    for _, choice in ipairs(choices) do
      if text == choice then return text end
    end
    fail('must be "%s", not "%s"%s', table.concat(choices, '" or "'), text, native.suggest(text, choices))
  end, '"' .. table.concat(choices, '"|"') .. '"')
end

return kinds
