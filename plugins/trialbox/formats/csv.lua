-- Result rows as CSV in which a spreadsheet finds no formula and a terminal no control character.
local native = require "trialbox.formats.native"

local FIRST_COLUMNS = { "id", "task", "agent", "model", "treatment", "trial", "status", "score" }
local COLUMNS_MAX = 1000
local BATCH_ROWS, SHORT_BYTES = 250, 200
-- Excel's cells hold 32,767 characters. It reads the rest of a longer one as further cells, which might be formulas.
local CELL_BYTES = 32000

--- `text` has its control characters spelled out already.
---@param text string
---@return string
local function quote(text)
  if #text > CELL_BYTES then
    text = ("%s[cut: --format jsonl has all of it]"):format(text:sub(1, utf8.offset(text, 0, CELL_BYTES + 1) - 1))
  end
  -- The second pattern is for the full-width forms of the same four signs.
  if text:find "^[ \t\n]*[=+@-]" or text:find "^[ \t\n]*\xef\xbc[\x9d\x8b\x8d\xa0]" or text:find "^\t" then
    text = "'" .. text
  end
  if text:find('"', 1, true) then return '"' .. native.replace(text, '"', '""') .. '"' end
  return (#text > SHORT_BYTES or text:find "[,;\n\t]") and '"' .. text .. '"' or text
end

--- `quote` with a memory of the latest short texts, since the same ones come in row after row.
---@return fun(text: string): string
local function remembering_quote()
  local known, count = {}, 0
  return function(text)
    if #text > SHORT_BYTES then return quote(text) end
    local quoted = known[text]
    if quoted then return quoted end
    if count == 1000 then known, count = {}, 0 end
    quoted = quote(text)
    known[text], count = quoted, count + 1
    return quoted
  end
end

local function refuse_width()
  error(("the rows need over %d columns; use --format jsonl"):format(COLUMNS_MAX), 0)
end

--- A table from a member's name to its column, which adds a column to `header` for a name that is new.
---@param header string[]
---@param places table<string, integer> the column of each name in `header`
---@param prefix string
---@return table<string, integer>
local function growing_columns(header, places, prefix)
  return setmetatable({}, { __index = function(columns, member)
    local name = prefix .. member
    if not places[name] then
      if #header == COLUMNS_MAX then refuse_width() end
      header[#header + 1], places[name] = quote(native.escape(name)), #header + 1
    end
    columns[member] = places[name]
    return places[name]
  end })
end

---@class trialbox.CsvBatch
---@field text string its rows' cells but for the extras. A NUL ends each row, since no cell has one.
---@field width integer
---@field rows trialbox.RowView[]
---@field tags string[] each row's, as a cell
---@field metas table<integer, trialbox.RowView|false> at each row whose task is not the last one's; false if empty

--- Gathers the columns for the members of the tasks' `meta`, which follow all others.
---@param run trialbox.Run
---@return fun(row: trialbox.RowView): trialbox.RowView|false note gives the row's `meta`, unless that is empty
---@return table<string, integer> columns from 1
---@return string[] titles
local function meta_columns(run)
  local columns, titles, has_members, none = {}, {}, false, {}
  local noting = setmetatable({}, { __index = function(_, member)
    if not columns[member] then
      if #titles == COLUMNS_MAX then refuse_width() end
      titles[#titles + 1], columns[member] = quote(native.escape("meta." .. member)), #titles + 1
    end
    has_members = true
    return 0 -- which leaves the member out
  end })
  return function(row)
    local meta = run.meta(row)
    has_members = false
    run.cells(meta, noting, none, ",", quote)
    return has_members and meta
  end, columns, titles
end

--- Prints the rows, each with its tags, answer and `meta`.
---@type fun(run: trialbox.Run, batches: trialbox.CsvBatch[], width: integer, columns: table, meta_width: integer)
local function print_rows(run, batches, width, columns, meta_width)
  local out, quote_cell, meta_cells, none = io.stdout, remembering_quote(), "", {}
  for place, batch in ipairs(batches) do
    local text, padding, at = batch.text, (","):rep(width - batch.width + 1), 1
    for i, row in ipairs(batch.rows) do
      local stop, answer, meta = text:find("\0", at, true), run.answer(row), batch.metas[i]
      if meta then
        local line, cells = run.cells(meta, columns, none, ",", quote_cell)
        meta_cells = "," .. line .. (","):rep(meta_width - math.max(cells, 1))
      elseif meta == false then
        meta_cells = (","):rep(meta_width)
      end
      out:write(text:sub(at, stop - 1), padding, batch.tags[i], ",", answer and quote(native.escape(answer)) or "",
        meta_cells, "\n")
      at = stop + 1
    end
    batches[place] = none
    collectgarbage "step"
  end
end

--- Any row may add a column, so the rows wait in memory for their header. They are joined in batches, which takes
--- less memory than a string for each. Answers and `meta` may be far larger, and are read only as they are printed.
---@param run trialbox.Run
local function write(run)
  local header, places, batches, lines, batch = {}, {}, {}, {}, { rows = {}, tags = {}, metas = {} }
  local columns, quote_cell = growing_columns(header, places, ""), remembering_quote()
  local nested = { tokens = growing_columns(header, places, "tokens."),
    scores = growing_columns(header, places, "scores.") }
  for _, name in ipairs(FIRST_COLUMNS) do _ = columns[name] end
  local note_meta, columns_of_meta, meta_titles = meta_columns(run)

  local width, tags, last_task = #header, run.tags(), nil
  local function end_batch()
    lines[#lines + 1] = ""
    batch.text, batch.width = table.concat(lines, "\0"), width
    batches[#batches + 1], batch, lines = batch, { rows = {}, tags = {}, metas = {} }, {}
    collectgarbage "step"
  end
  for row in run.rows() do
    local line, cells = run.cells(row, columns, nested, ",", quote_cell)
    if #header > width or #lines == BATCH_ROWS then end_batch() end
    width = #header
    local i, task = #lines + 1, tostring(row.task)
    lines[i] = cells == width and line or line .. (","):rep(width - cells)
    batch.rows[i], batch.tags[i] = row, quote_cell(tags[task] or "[]")
    if task ~= last_task then batch.metas[i], last_task = note_meta(row), task end
  end
  end_batch()

  if width + #meta_titles > COLUMNS_MAX then refuse_width() end
  io.stdout:write(table.concat(header, ","), ",", table.concat({ "tags", "answer", table.unpack(meta_titles) }, ","),
    "\n")
  print_rows(run, batches, width, columns_of_meta, #meta_titles)
end

---@type trialbox.Format
return { results = write }
