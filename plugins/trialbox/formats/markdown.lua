-- A report as Markdown, in which text from the run can be neither markup nor a link.
local document = require "trialbox.formats.lib.document"
local native = require "trialbox.formats.native"

local WORD_JOINER = "&#8288;"

--- Forges find addresses, mentions, issue numbers and emoji even in escaped text. An invisible word joiner after the
--- character at `at` keeps them text.
---@param text string
---@param at integer
---@return boolean
local function would_be_linked(text, at)
  if at > 2 and text:sub(at - 2, at + 1):lower() == "www." then return true end
  return (text:find("^[@#][^ ]", at) or text:find("^:[^ %d]", at)) ~= nil
end

---@param raw string
---@return string
local function escape(raw)
  local text = native.line(raw):match "^ *(.*)"
  local list_marker = text:match "^%d*()%p " or text:match "^%d*()(%p)%2"
  return (text:gsub("()([%pwW])", function(at, character)
    local is_markup = at == list_marker or character:find "[\\`*_%[%]<>|~&$#]"
    return (is_markup and "\\" or "") .. character .. (would_be_linked(text, at) and WORD_JOINER or "")
  end))
end

---@param run trialbox.Run
local function write(run)
  for i, section in ipairs(document.make(run.summary(), run.with_pins)) do
    io.write(i > 1 and "\n## " or "## ", escape(section.title), section.rows[1] and "\n\n" or "\n")
    for number, row in ipairs(section.rows) do
      for _, cell in ipairs(row) do io.write("| ", escape(cell), " ") end
      io.write "|\n"
      if number == 1 then io.write((section.align:gsub(".", { l = "|---", r = "|--:" })), "|\n") end
    end
    for _, line in ipairs(section.lines) do io.write("\n", escape(line), "\n") end
  end
end

---@type trialbox.Format
return { report = write, compare = write }
