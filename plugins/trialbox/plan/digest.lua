-- Digests of any Lua value, functions included, that are the same in every process.
--
-- A function is its code without line numbers, with the values of the variables that it uses from
-- outside. So a verifier's digest changes with an answer key that it holds, and not with an edit
-- elsewhere in its file. Each value is digested once, before any trial can change it.
local engine = require "trialbox.engine"

local digest = {}

-- The layout of string.dump's result, which is Lua 5.4's ldump.c.
local HEADER_SIZE = 32
local OP_GETTABUP = 11
local CONSTANT_SIZES = { [0] = 0, [1] = 0, [17] = 0, [3] = 8, [19] = 8 } -- nil, false, true, integer, float

local function read_count(dump, at)
  local count = 0
  repeat
    local byte = dump:byte(at)
    count, at = count << 7 | byte & 0x7f, at + 1
  until byte >= 0x80
  return count, at
end

--- Adds to `found` one function's `code`, the names that it may look up as `globals`, and its `texts`.
--- Returns where it ends.
local function read_function(dump, at, found)
  local outermost = #found.code == 0
  for _ = 1, 3 do at = select(2, read_count(dump, at)) end -- its file, its first line and its last
  local first, constants = at, {}
  local length, instructions = read_count(dump, at + 3)
  local count
  count, at = read_count(dump, instructions + 4 * length)
  for i = 0, count - 1 do
    local size = CONSTANT_SIZES[dump:byte(at)]
    if size then
      at = at + 1 + size
    else
      size, at = read_count(dump, at + 1)
      constants[i], at = dump:sub(at, at + size - 2), at + size - 1
      found.texts[constants[i]] = true
      if i > 255 then found.globals[constants[i]] = true end -- past the reach of OP_GETTABUP
    end
  end
  for place = instructions, instructions + 4 * length - 1, 4 do
    local instruction = ("I4"):unpack(dump, place)
    if instruction & 0x7f == OP_GETTABUP then found.globals[constants[instruction >> 24]] = true end
  end
  local constants_end = at
  count, at = read_count(dump, at)
  at = at + 3 * count
  -- Where the outermost function finds its upvalues depends on the code around it.
  table.insert(found.code, dump:sub(first, (outermost and constants_end or at) - 1))
  count, at = read_count(dump, at)
  for _ = 1, count do at = read_function(dump, at, found) end
  return at + 4 -- four empty lists for debuggers
end

local read_dumps = {}

local function read_code(fn)
  local dump = string.dump(fn, true)
  if not read_dumps[dump] then
    local found = { code = {}, globals = {}, texts = {} }
    assert(read_function(dump, HEADER_SIZE + 1, found) == #dump + 1, "this Lua's functions can't be read")
    found.digest = engine.digest(table.concat(found.code))
    read_dumps[dump] = found
  end
  return read_dumps[dump]
end

--- By value. Lua's library and `tb` are known by name: the run pins the plugins that they come from.
local known = setmetatable({ [package.loaded.trialbox or {}] = "tb" }, { __mode = "k" })
for library, members in next, _ENV do
  if library ~= "_G" and (type(members) == "table" or type(members) == "function") then known[members] = library end
  for name, member in next, library ~= "_G" and type(members) == "table" and members or {} do
    if type(member) == "function" and debug.getinfo(member, "S").what == "C" then
      known[member] = library .. "." .. name
    end
  end
end

--- The ways in which a function can read this machine as it runs, past every pin.
local UNPINNED = { { "io", "open" }, { "io", "lines" }, { "io", "input" }, { "io", "popen" },
  { "os", "execute" }, { "os", "getenv" } }

--- For each table or function that leads to one of those, its name.
local unpinned = setmetatable({}, { __mode = "k" })
for _, way in ipairs(UNPINNED) do unpinned[_ENV[way[1]][way[2]]] = table.concat(way, ".") end

--- Keeps the first name in the alphabet, so that it does not matter which way was met first.
local function note_unpinned(node, name)
  if name and not (unpinned[node] and unpinned[node] < name) then unpinned[node] = name end
end

--- What a function is made of. This module's `_ENV` has the globals as they were before the experiment ran.
local function take_apart(fn)
  if debug.getinfo(fn, "S").what == "C" then return {} end
  local code, parts, order = read_code(fn), {}, {}
  for i = 1, math.huge do
    local name, value = debug.getupvalue(fn, i)
    if not name then break end
    order[i] = name
    if name ~= "_ENV" or type(value) ~= "table" then
      parts[name] = value
    else
      for global in next, code.globals do
        local used = rawget(value, global)
        if used ~= _ENV[global] or global == "_G" then parts[global] = used end
      end
    end
  end
  for text in next, code.globals.require and code.texts or {} do
    parts["require " .. text] = package.loaded[text]
  end
  for _, way in ipairs(UNPINNED) do
    local library, name = way[1], way[2]
    if code.texts[name] and (code.texts[library] or parts[library]) then note_unpinned(fn, library .. "." .. name) end
  end
  parts[""] = code.digest .. table.concat(order, " ")
  return parts
end

local function is_node(value)
  return type(value) == "table" or type(value) == "function"
end

local function spell(value, pending)
  local kind = math.type(value) or type(value)
  if kind == "string" then return "s" .. #value .. ":" .. value end
  if kind == "float" then return value ~= value and "nan" or ("%a"):format(value) end
  if kind == "integer" or kind == "boolean" then return tostring(value) end
  return known[value] or pending and pending[value] or kind
end

local METATABLE = setmetatable({}, {})
known[METATABLE] = "metatable"

local function members_of(node)
  if type(node) == "function" then return take_apart(node) end
  local metatable = debug.getmetatable(node)
  if not metatable then return node end
  local members = { [METATABLE] = metatable }
  for key, value in next, node do members[key] = value end
  return members
end

--- `pending` stands in for the nodes that have no digest yet, as they lead back to this one.
local function digest_members(node, members, pending)
  local entries = {}
  for key, value in next, members do entries[#entries + 1] = spell(key, pending) .. "=" .. spell(value, pending) end
  table.sort(entries)
  return engine.digest(type(node) .. "\n" .. table.concat(entries, "\n"))
end

--- Nodes that lead to one another get their digests together, so that it does not matter which of them
--- was met first: each from its own members, then from its neighbours', and then from all of them.
local function digest_cycle(cycle)
  local first, second, all = {}, {}, {}
  for node, members in next, cycle do first[node] = digest_members(node, members) end
  for node, members in next, cycle do
    second[node] = digest_members(node, members, first)
    all[#all + 1] = second[node]
  end
  table.sort(all)
  local whole = engine.digest(table.concat(all))
  for node in next, cycle do known[node] = engine.digest(second[node] .. whole) end
end

-- Tarjan's search for strongly connected components. `visit` returns the lowest place on the stack that
-- the node leads to.
local stack, places, members_by_place = {}, {}, {}

local function visit(node)
  if known[node] or not is_node(node) then return math.huge end
  if places[node] then return places[node] end
  local place, members, lowest = #stack + 1, members_of(node), math.huge
  stack[place], places[node], members_by_place[place] = node, place, members
  for key, value in next, members do lowest = math.min(lowest, visit(key), visit(value)) end
  if lowest < place then return lowest end
  local cycle = {}
  for i = #stack, place, -1 do
    cycle[stack[i]] = members_by_place[i]
    places[stack[i]], stack[i], members_by_place[i] = nil, nil, nil
  end
  for member, its_members in next, cycle do
    note_unpinned(node, unpinned[member])
    for _, value in next, its_members do note_unpinned(node, unpinned[value]) end
  end
  for member in next, cycle do unpinned[member] = unpinned[node] end
  if lowest == place then digest_cycle(cycle) else known[node] = digest_members(node, members) end
  return math.huge
end

local parts_of = setmetatable({}, { __mode = "k" })

--- A text for each member of a table, or for a function's code ("") and each variable that it uses.
--- Different values give different texts.
---@param node table|function
---@return table<string, string>
function digest.parts(node)
  if not parts_of[node] then
    local parts = { [""] = known[node] and type(node) == "function" and debug.getinfo(node, "S").what == "C"
      and known[node] or nil }
    for key, value in next, members_of(node) do
      visit(value)
      parts[type(key) == "string" and key or spell(key)] = spell(value)
    end
    parts_of[node] = parts
  end
  return parts_of[node]
end

--- The name of a way in which a function may read this machine as it runs, such as "io.open", or nil.
---@param fn function
---@return string?
function digest.find_unpinned_read(fn)
  visit(fn)
  return unpinned[fn]
end

return digest
