-- Where arms have long names, tables of text give each a number, so that they stay narrow and no name is cut.
local native = require "trialbox.formats.native"
local section = require "trialbox.formats.lib.section"

local NAME_WIDTH_MAX = 40
local NAMING_COLUMNS = { Arm = true, Against = true, Of = true }

---@type fun(arms: table[]): boolean
local function has_long_name(arms)
  for _, arm in ipairs(arms) do
    if select(2, native.line(arm.label)) > NAME_WIDTH_MAX then return true end
  end
  return false
end

--- Rewrites the tables, and puts the key to the numbers before the first that names arms.
---@type fun(sections: trialbox.Section[], arms: table[]): trialbox.Section[]
local function apply(sections, arms)
  if not has_long_name(arms) then return sections end
  local key, numbered, first = section.new("arm_numbers", "Arms"), {}, nil
  for i, arm in ipairs(arms) do
    numbered[arm.label] = "arm " .. i
    key.lines[i] = ("arm %d is %s"):format(i, arm.label)
  end
  for place, part in ipairs(sections) do
    for column, title in ipairs(part.rows[1] or {}) do
      for i = 2, NAMING_COLUMNS[title] and #part.rows or 0 do
        local row = part.rows[i]
        row[column], first = numbered[row[column]] or row[column], first or place
      end
    end
  end
  table.insert(sections, first, key)
  return sections
end

return { apply = apply }
