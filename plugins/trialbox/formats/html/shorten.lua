-- Cuts a trial's texts down to a given size, keeping what a reader most needs.
local json = require "trialbox.formats.lib.json"
local native = require "trialbox.formats.native"
local plain = require "trialbox.native"

local STEP_SIZE_MIN = 160
local FRICTION_STEPS_MAX = 20
local STEP_KEYS = { "index", "kind", "text", "time", "turn", "tool", "input", "exit_code", "is_error" }

local shorten = {}

--- The most that one of several texts may take. Smaller ones stay whole, and the others divide the rest equally.
---@param sizes integer[] which it sorts
---@param room integer
---@return integer
function shorten.share(sizes, room)
  table.sort(sizes)
  for i, size in ipairs(sizes) do
    local share = room // (#sizes - i + 1)
    if size > share then return share end
    room = room - size
  end
  return math.maxinteger
end

--- Joins a text's start and end, each without the character that was cut through.
---@type fun(start: string, finish: string, size: integer): string
local function join_ends(start, finish, size)
  local gap = ("\n[… %s left out …]\n"):format(native.size(math.max(size - #start - #finish, 0)))
  local cut = start:find("[\xC2-\xF4][\x80-\xBF]*$", -4) or #start + 1
  return start:sub(1, cut - 1) .. gap .. finish:sub(finish:find "[^\x80-\xBF]" or 1)
end

---@type fun(text: string, room: integer): string
function shorten.text(text, room)
  return #text <= room and text or join_ends(text:sub(1, room // 2), text:sub(-(room // 2)), #text)
end

--- A file's start and end. The end is where a verifier says what failed.
---@type fun(file: file*, size: integer, room: integer): string
function shorten.file(file, size, room)
  local start = file:read(room // 2) or ""
  file:seek("set", size - room // 2)
  return join_ends(start, file:read(room // 2) or "", size)
end

--- A diff's first whole lines.
---@type fun(diff: string, room: integer): string
function shorten.diff(diff, room)
  return diff:sub(1, room):match "^.*\n" or ""
end

--- A large run has millions of steps, so this uses the plain and quick JSON functions.
---@type fun(line: string, room: integer): string
local function shorten_step(line, room)
  local step, short = json.object((plain.decode(line))), {}
  local share = step.input and room // 2 or room
  for _, key in ipairs(STEP_KEYS) do
    local value = step[key]
    local text = type(value) == "table" and plain.encode(value) or value
    short[key] = type(text) == "string" and #text > share and shorten.text(text, share) or value
  end
  return plain.encode(short) .. "\n"
end

--- Shortens the longest steps. If there are too many for that, it keeps the first, the last and those with friction.
---@param file file* steps.jsonl
---@param friction_steps any the row's
---@param room integer
---@return string
function shorten.steps(file, friction_steps, room)
  local sizes, kept, kept_sizes, lines = {}, {}, {}, {}
  for line in file:lines "L" do sizes[#sizes + 1] = #line end
  for i = 1, type(friction_steps) == "table" and math.min(#friction_steps, FRICTION_STEPS_MAX) or 0 do
    kept[json.number(friction_steps[i], 0)] = true
  end
  local at_each_end = math.max(room // STEP_SIZE_MIN // 2, 1)
  for number, size in ipairs(sizes) do
    kept[number] = kept[number] or number <= at_each_end or number > #sizes - at_each_end
    if kept[number] then kept_sizes[#kept_sizes + 1] = size end
  end
  local share = math.max(shorten.share(kept_sizes, room), STEP_SIZE_MIN)
  file:seek "set"
  for number, size in ipairs(sizes) do
    local line = file:read "L"
    if line and kept[number] then lines[#lines + 1] = size <= share and line or shorten_step(line, share) end
  end
  return table.concat(lines)
end

return shorten
