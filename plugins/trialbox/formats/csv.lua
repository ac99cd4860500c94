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

--- The columns for the members of the tasks' `meta`, which follow all others.
---@param run trialbox.Run
---@param rows trialbox.RowView[]
---@param tasks any[] each row's
---@param room integer
---@return table<string, integer> columns from 1
---@return string[] titles
local function find_meta_columns(run, rows, tasks, room)
  local columns, titles, seen = {}, {}, {}
  local noting = setmetatable({}, { __index = function(_, member)
    if not columns[member] then
      titles[#titles + 1], columns[member] = quote(native.escape("meta." .. member)), #titles + 1
    end
    return 0 -- which leaves the member out
  end })
  for i, row in ipairs(rows) do
    if not seen[tasks[i]] then run.cells(run.meta(row), noting, {}, ",", quote) end
    seen[tasks[i]] = true
    if #titles > room then refuse_width() end
  end
  return columns, titles
end

--- A function that gives the nth row's cells for its tags, answer and `meta`; and their titles.
---@type fun(run: trialbox.Run, rows: trialbox.RowView[], tasks: any[], width: integer): function, string
local function prepare_extras(run, rows, tasks, width)
  local tags, quote_cell, meta = run.tags(), remembering_quote(), ""
  local columns, titles = find_meta_columns(run, rows, tasks, COLUMNS_MAX - width)
  return function(n)
    local file <close> = run.open(rows[n], "answer")
    local answer = file and assert(file:read "a")
    if titles[1] and tasks[n] ~= tasks[n - 1] then
      local line, cells = run.cells(run.meta(rows[n]), columns, {}, ",", quote_cell)
      meta = "," .. line .. (","):rep(#titles - math.max(cells, 1))
    end
    return ",", quote_cell(tags[tasks[n]] or "[]"), ",", answer and quote(native.escape(answer)) or "", meta, "\n"
  end, table.concat({ "tags", "answer", table.unpack(titles) }, ",")
end

--- Any row may add a column, so the rows wait in memory for their header. They are joined in batches, which takes
--- less memory than a string for each. A NUL ends each, since no cell has one. Answers and `meta` may be far larger,
--- and are read only as they are printed.
---@param run trialbox.Run
local function write(run)
  local header, places, batches, lines, rows, tasks = {}, {}, {}, {}, {}, {}
  local columns, quote_cell = growing_columns(header, places, ""), remembering_quote()
  local nested = { tokens = growing_columns(header, places, "tokens."),
    scores = growing_columns(header, places, "scores.") }
  for _, name in ipairs(FIRST_COLUMNS) do _ = columns[name] end

  local width = #header
  local function end_batch()
    lines[#lines + 1] = ""
    batches[#batches + 1], lines = { text = table.concat(lines, "\0"), width = width }, {}
    collectgarbage "step"
  end
  for row in run.rows() do
    local line, cells = run.cells(row, columns, nested, ",", quote_cell)
    if #header > width or #lines == BATCH_ROWS then end_batch() end
    width = #header
    lines[#lines + 1] = cells == width and line or line .. (","):rep(width - cells)
    rows[#rows + 1], tasks[#tasks + 1] = row, tostring(row.task)
  end
  end_batch()

  local out, number = io.stdout, 0
  local extra_cells, extra_titles = prepare_extras(run, rows, tasks, width)
  out:write(table.concat(header, ","), ",", extra_titles, "\n")
  for _, batch in ipairs(batches) do
    local text, padding, at = batch.text, (","):rep(#header - batch.width), 1
    while at <= #text do
      local stop = text:find("\0", at, true)
      number = number + 1
      out:write(text:sub(at, stop - 1), padding, extra_cells(number))
      at = stop + 1
    end
    collectgarbage "step"
  end
end

---@type trialbox.Format
return { results = write }
