-- The rows of `ps`, `usage` and `image list`: a table for people, or JSON lines for programs.
local json = require "trialbox.formats.lib.json"
local numbers = require "trialbox.formats.lib.numbers"
local section = require "trialbox.formats.lib.section"

local CELL_WIDTH_MAX = 60

local size = numbers.size
local function whole(number) return number and ("%.0f"):format(number) or "-" end
local function age(seconds) return numbers.seconds(seconds and seconds // 1) end

---@type table<string, trialbox.Column[]>
local COLUMNS = {
  ps = {
    { "ID", "id", whole }, { "USER", "user" }, { "STATE", "state" }, { "AGE", "seconds", age },
    { "MEMORY", "memory", size }, { "CPUS", "cpus", whole }, { "DISK", "disk", size }, { "HOST IDS", "ids" },
    { "PID", "pid", whole }, { "COMMAND", "command" },
  },
  usage = {
    { "USER", "user" }, { "RULE", "rule", whole },
    { "TRIALS", "trials", whole }, { "OF", "trials_cap", whole },
    { "MEMORY", "memory", size }, { "OF", "memory_cap", size },
    { "CPUS", "cpus", whole }, { "OF", "cpus_cap", whole },
    { "DISK", "disk", size }, { "OF", "disk_cap", size },
    { "STORE", "store", size }, { "OF", "store_cap", size },
    { "WAITS FOR", "waits_for" },
  },
  ["image list"] = {
    { "NAME", "name" }, { "ID", "id" }, { "SIZE", "size", size }, { "AGE", "seconds", age }, { "USER", "user" },
    { "WORKDIR", "workdir" },
  },
}

---@param command string
---@param format string "text" or "jsonl". JSON lines hold all of a row, with or without a column
---@param rows table[]
local function print_listing(command, format, rows)
  if format == "jsonl" then
    for _, row in ipairs(rows) do io.write(json.encode(row), "\n") end
    return
  end
  if format ~= "text" then error(('--format: "%s" is not one of text, jsonl'):format(format), 0) end
  local part = section.new(command, nil, COLUMNS[command], rows)
  part.align = ("l"):rep(#part.align)
  section.print(part, CELL_WIDTH_MAX)
end

return { print = print_listing }
