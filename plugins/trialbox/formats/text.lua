-- A report for a terminal.
local arm_numbers = require "trialbox.formats.lib.arm_numbers"
local document = require "trialbox.formats.lib.document"
local section = require "trialbox.formats.lib.section"

local CELL_WIDTH_MAX = 120

---@param run trialbox.Run
local function write(run)
  local summary = run.summary()
  for i, part in ipairs(arm_numbers.apply(document.make(summary, run.with_pins), summary.arms)) do
    if i > 1 then io.write "\n" end
    section.print(part, CELL_WIDTH_MAX)
  end
end

---@type trialbox.Format
return { report = write, compare = write }
