-- The sections of a report that list pins and limits.
local json = require "trialbox.formats.lib.json"
local numbers = require "trialbox.formats.lib.numbers"
local section = require "trialbox.formats.lib.section"

local DIGEST_SHOWN, INPUTS_SHOWN = 16, 40

local pins = {}

--- A value as text. Its name says whether a number is a size or a time.
---@param name string
---@param value any
---@return string?
local function describe(name, value)
  local amount = json.number(value, -1)
  if amount >= 0 and amount < 1e18 and (name:find "memory" or name:find "disk") then return numbers.size(amount) end
  if amount >= 0 and name:find "time" then return numbers.seconds(amount) end
  if type(value) == "string" then
    return #value >= 40 and not value:find "[^0-9a-f]" and value:sub(1, DIGEST_SHOWN) or value
  end
  if value == nil then return nil end
  return value == true and "yes" or json.encode(value)
end

---@param about trialbox.About
---@return trialbox.Section
function pins.of_run(about)
  local rows, inputs = {}, 0
  local function add(name, text) rows[#rows + 1] = { name = name, value = text } end
  for _, key in ipairs { "file", "created", "trialbox" } do add(key, describe(key, about[key])) end
  for _, group in ipairs { "label", "limits", "pins" } do
    local members = json.object(about[group])
    for _, key in ipairs(json.keys(members)) do
      local name, value = group == "limits" and "limits." .. key or key, members[key]
      local is_input = key:find(":", 1, true) -- such as "repo:shop"; there may be thousands
      if is_input then inputs = inputs + 1 end
      if not is_input or inputs <= INPUTS_SHOWN then
        -- A label's member is true, or the reason why it does not hold.
        add(name, group == "label" and type(value) == "string" and "no: " .. value or describe(name, value))
      end
    end
  end
  if inputs > INPUTS_SHOWN then add("more pins", inputs - INPUTS_SHOWN .. "; see run.json") end
  return section.new("pins", "Pins, limits and location", { { "Name", "name" }, { "Value", "value" } }, rows)
end

---@param differences { name: string, a: any, b: any }[]
---@return trialbox.Section
function pins.differences(differences)
  local rows = {}
  for i, difference in ipairs(differences) do
    local name = difference.name
    rows[i] = { name = name, a = describe(name, difference.a), b = describe(name, difference.b) }
  end
  local columns = rows[1] and { { "Name", "name" }, { "A", "a" }, { "B", "b" } }
  local new = section.new("differences", "What differs between the runs", columns, rows)
  if not columns then new.lines[1] = "Nothing: their pins, limits and tasks are the same." end
  return new
end

return pins
