-- Reads a function's compiled code, whose layout is that of Lua 5.4's ldump.c and lopcodes.h.
local engine = require "trialbox.engine"

local HEADER_SIZE = 32
local OP_GETUPVAL, OP_GETTABUP = 9, 11
local CONSTANT_SIZES = { [0] = 0, [1] = 0, [17] = 0, [3] = 8, [19] = 8 } -- nil, false, true, integer, float

--- What a function and those within it do. Upvalues are the outermost function's, and count from 1.
---@class trialbox.Code
---@field digest string of its instructions and constants, without line numbers
---@field texts table<string, true> its text constants, which include the names of fields and globals
---@field fields table<integer, table<string, true>> for each upvalue, the fields that it reads by name
---@field whole table<integer, true> the upvalues that it also uses in another way

local function read_count(dump, at)
  local count = 0
  repeat
    local byte = dump:byte(at)
    count, at = count << 7 | byte & 0x7f, at + 1
  until byte >= 0x80
  return count, at
end

local function read_constants(dump, start, code)
  local constants, count, at = {}, read_count(dump, start)
  for i = 0, count - 1 do
    local size = CONSTANT_SIZES[dump:byte(at)]
    if size then
      at = at + 1 + size
    else
      size, at = read_count(dump, at + 1)
      constants[i], at = dump:sub(at, at + size - 2), at + size - 1
      code.texts[constants[i]] = true
    end
  end
  return constants, at
end

--- Adds one function to `code` and `pieces`, and returns where it ends. `outer` has the enclosing
--- function's upvalues, from 0, as those of the outermost; that one has none.
local function read_function(dump, at, outer, code, pieces)
  for _ = 1, 3 do at = select(2, read_count(dump, at)) end -- its file, its first line and its last
  local first, length, instructions = at, read_count(dump, at + 3)
  local constants, constants_end = read_constants(dump, instructions + 4 * length, code)
  local upvalues = {}
  local count
  count, at = read_count(dump, constants_end)
  for i = 0, count - 1 do
    local is_local, index = dump:byte(at, at + 1)
    upvalues[i], at = not outer and i + 1 or is_local == 0 and outer[index], at + 3
  end
  for place = instructions, instructions + 4 * length - 1, 4 do
    local instruction = ("I4"):unpack(dump, place)
    local operation, upvalue = instruction & 0x7f, upvalues[instruction >> 16 & 0xff]
    if upvalue and operation == OP_GETUPVAL then code.whole[upvalue] = true end
    if upvalue and operation == OP_GETTABUP then
      code.fields[upvalue] = code.fields[upvalue] or {}
      code.fields[upvalue][constants[instruction >> 24]] = true
    end
  end
  -- Where the outermost function finds its upvalues depends on the code around it.
  table.insert(pieces, dump:sub(first, (outer and at or constants_end) - 1))
  count, at = read_count(dump, at)
  for _ = 1, count do at = read_function(dump, at, upvalues, code, pieces) end
  return at + 4 -- four empty lists for debuggers
end

local by_dump = {}

---@param fn function written in Lua
---@return trialbox.Code
return function(fn)
  local dump = string.dump(fn, true)
  if not by_dump[dump] then
    local code, pieces = { texts = {}, fields = {}, whole = {} }, {}
    assert(read_function(dump, HEADER_SIZE + 1, nil, code, pieces) == #dump + 1, "this Lua's functions can't be read")
    code.digest = engine.digest(table.concat(pieces))
    by_dump[dump] = code
  end
  return by_dump[dump]
end
