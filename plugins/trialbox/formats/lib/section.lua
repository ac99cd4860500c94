-- One section of a report. Each run loads this file as it ends, so it is kept small.
local native = require "trialbox.formats.native"
local numbers = require "trialbox.formats.lib.numbers"

local CELL_WIDTH_MAX = 72

local section = {}

local function get(column, object)
  if column.within then object = object[column.within] end
  return object and object[column[2]]
end

local function is_shown(column, objects)
  local needs = type(column.optional) == "function" and column.optional
    or function(object) return (get(column, object) or 0) ~= 0 end
  for _, object in ipairs(objects) do
    if needs(object) then return true end
  end
  return not column.optional
end

local function make_cell(column, value)
  local format = column[3]
  if not format then return value or "-" end
  return type(value) == "table" and numbers.interval(format, value) or format(value)
end

--- A section whose table, if it has `columns`, has a row for each of the objects.
---@type fun(id: string, title?: string, columns?: trialbox.Column[], objects?: table[]): trialbox.Section
function section.new(id, title, columns, objects)
  local new = { id = id, title = title, lines = {}, rows = {}, align = columns and "" }
  for row = 1, columns and #objects + 1 or 0 do new.rows[row] = {} end
  for _, column in ipairs(columns or {}) do
    if is_shown(column, objects) then
      new.align = new.align .. (column[3] and "r" or "l")
      table.insert(new.rows[1], column[1])
      for i, object in ipairs(objects) do table.insert(new.rows[i + 1], make_cell(column, get(column, object))) end
    end
  end
  return new
end

--- Prints it for a terminal.
---@param part trialbox.Section
---@param width_max? integer of a cell
function section.print(part, width_max)
  if part.title then io.write("== ", (native.line(part.title)), "\n") end
  local widths = {}
  for _, row in ipairs(part.rows) do
    for i, cell in ipairs(row) do
      widths[i] = math.min(math.max(widths[i] or 0, (select(2, native.line(cell)))), width_max or CELL_WIDTH_MAX)
    end
  end
  for _, row in ipairs(part.rows) do
    for i, cell in ipairs(row) do
      local text, width = native.line(cell, widths[i])
      local gap, right = (" "):rep(widths[i] - width), part.align:sub(i, i) == "r"
      io.write(right and gap or "", text, i == #row and "\n" or right and "  " or gap .. "  ")
    end
  end
  if part.rows[1] and part.lines[1] then io.write "\n" end
  for _, line in ipairs(part.lines) do io.write((native.line(line)), "\n") end
end

return section
