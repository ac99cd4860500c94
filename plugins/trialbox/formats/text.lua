-- A report for a terminal.
local document = require "trialbox.formats.lib.document"
local section = require "trialbox.formats.lib.section"

---@param run trialbox.Run
local function write(run)
  for i, part in ipairs(document.make(run.summary(), run.with_pins)) do
    if i > 1 then io.write "\n" end
    section.print(part)
  end
end

---@type trialbox.Format
return { report = write, compare = write }
