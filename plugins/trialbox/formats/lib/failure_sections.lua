-- The sections of a report that say why trials failed.
local failures = require "trialbox.formats.lib.failures"
local numbers = require "trialbox.formats.lib.numbers"
local section = require "trialbox.formats.lib.section"

local REASON_ROWS = 12 -- the arms share them, but each gets from 1 to REASONS_OF_ARM
local REASONS_OF_ARM = 3

local count = numbers.count
local failure_sections = {}

--- A row for each arm with failures, and a column and its meaning for each cause that occurs.
---@param summary trialbox.Summary
---@return trialbox.Section?
function failure_sections.causes(summary)
  local columns, rows, occurs, lines = { { "Arm", "label" }, { "Failed", "failed", count } }, {}, {}, {}
  for _, arm in ipairs(summary.arms) do
    local row = setmetatable({ label = arm.label, failed = arm.failed }, { __index = function() return 0 end })
    for _, group in ipairs(arm.failures.causes) do row[group.cause], occurs[group.cause] = group.trials, true end
    if arm.failed > 0 then rows[#rows + 1] = row end
  end
  if not rows[1] then return nil end
  for _, cause in ipairs(failures.CAUSES) do
    if occurs[cause.id] then
      columns[#columns + 1] = { cause.title, cause.id, count }
      lines[#lines + 1] = ("%s: %s."):format(cause.title, cause.meaning)
    end
  end
  local new = section.new("failures", "Why trials failed", columns, rows)
  new.lines = lines
  return new
end

---@param summary trialbox.Summary
---@return trialbox.Section?
function failure_sections.reasons(summary)
  local rows, most = {}, math.min(math.max(REASON_ROWS // #summary.arms, 1), REASONS_OF_ARM)
  for _, arm in ipairs(summary.arms) do
    for _, kind in ipairs { "reasons", "errors" } do
      for _, group in ipairs { table.unpack(arm.failures[kind], 1, most) } do
        rows[#rows + 1] = { label = arm.label, trials = group.trials, example = group.examples[1],
          text = (kind == "errors" and "error: " or "") .. group.text }
      end
    end
  end
  if not rows[1] then return nil end
  local new = section.new("reasons", "The commonest reasons",
    { { "Arm", "label" }, { "Trials", "trials", count }, { "Such as", "example" }, { "Reason", "text" } }, rows)
  new.lines[1] = summary.differences and "To read a trial: trialbox show DIR TRIAL"
    or "To read a trial: trialbox show DIR " .. rows[1].example
  return new
end

return failure_sections
