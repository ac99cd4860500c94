-- Result rows as CSV in which a spreadsheet finds no formula and a terminal no control character.
local native = require "trialbox.formats.native"

local FIRST_COLUMNS = { "id", "task", "agent", "model", "treatment", "trial", "status", "score" }
local COLUMNS_MAX = 1000
local BATCH_ROWS = 250

--- `text` has its control characters spelled out already.
---@param text string
---@return string
local function quote(text)
  -- The second pattern is for the full-width forms of the same four signs.
  if text:find "^[ \t\n]*[=+@-]" or text:find "^[ \t\n]*\xef\xbc[\x9d\x8b\x8d\xa0]" or text:find "^\t" then
    text = "'" .. text
  end
  return text:find '[,;"\n\t]' and '"' .. text:gsub('"', '""') .. '"' or text
end

--- `quote` with a memory of the latest short texts, since the same ones come in row after row.
---@return fun(text: string): string
local function remembering_quote()
  local known, count = {}, 0
  return function(text)
    local quoted = known[text]
    if quoted then return quoted end
    if count == 1000 then known, count = {}, 0 end
    quoted = quote(text)
    if #text < 200 then known[text], count = quoted, count + 1 end
    return quoted
  end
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
      if #header == COLUMNS_MAX then error(("the rows need over %d columns; use --format jsonl"):format(#header), 0) end
      header[#header + 1], places[name] = quote(native.escape(name)), #header + 1
    end
    columns[member] = places[name]
    return places[name]
  end })
end

--- Any row may add a column, so the rows wait in memory for their header. They are joined in batches, which takes
--- less memory than a string for each. A NUL ends each, since no cell has one.
---@param run trialbox.Run
local function write(run)
  local header, places, batches, lines = {}, {}, {}, {}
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
  end
  end_batch()

  local out = io.stdout
  out:write(table.concat(header, ","), "\n")
  for _, batch in ipairs(batches) do
    local text, ending, at = batch.text, (","):rep(#header - batch.width) .. "\n", 1
    while at <= #text do
      local stop = text:find("\0", at, true)
      out:write(text:sub(at, stop - 1), ending)
      at = stop + 1
    end
    collectgarbage "step"
  end
end

---@type trialbox.Format
return { results = write }
