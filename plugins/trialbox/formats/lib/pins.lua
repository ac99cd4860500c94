-- The sections of a report that list pins and limits.
local json = require "trialbox.formats.lib.json"
local numbers = require "trialbox.formats.lib.numbers"
local section = require "trialbox.formats.lib.section"

local DIGEST_SHOWN, INPUTS_SHOWN = 16, 40
local LIMITS_SHOWN = { time = true, memory = true, cpus = true, disk = true }

local pins = {}

---@type fun(value: any): boolean
local function is_digest(value)
  return type(value) == "string" and #value >= 40 and not value:find "[^0-9a-f]"
end

--- A value as text. Its name says whether a number is a size or a time.
---@param name string
---@param value any
---@return string?
local function describe(name, value)
  local amount = json.number(value, -1)
  if amount >= 0 and amount < 1e18 and (name:find "memory" or name:find "disk") then return numbers.size(amount) end
  if amount >= 0 and name:find "time" then return numbers.seconds(amount) end
  if type(value) == "string" then return is_digest(value) and value:sub(1, DIGEST_SHOWN) or value end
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

--- Where the run is from and what held its trials, in a few sentences.
---@param about trialbox.About
---@return trialbox.Section
function pins.in_short(about)
  local new, limits, label = section.new("pins", "About this run"), {}, json.object(about.label)
  local location = json.string(json.object(about.pins).location, "")
  new.lines[1] = ("Made from %s on %s%s, by trialbox %s."):format(json.string(about.file, "?"),
    json.string(about.created, "?"):sub(1, 10), location ~= "" and " at " .. location or "",
    json.string(about.trialbox, "?"))
  for _, key in ipairs(json.keys(json.object(about.limits))) do
    if LIMITS_SHOWN[key] then limits[#limits + 1] = key .. " " .. (describe(key, about.limits[key]) or "-") end
  end
  if limits[1] then
    new.lines[2] = ("Limits of a trial, unless its task sets others: %s."):format(table.concat(limits, ", "))
  end
  for _, key in ipairs(json.keys(label)) do
    if type(label[key]) == "string" then new.lines[#new.lines + 1] = ("It is not %s: %s"):format(key, label[key]) end
  end
  new.lines[#new.lines + 1] = "For the digests and versions of all that it used, add --pins."
  return new
end

---@param differences { name: string, a: any, b: any }[]
---@param with_digests boolean
---@return trialbox.Section
function pins.differences(differences, with_digests)
  local rows, hidden = {}, false
  for i, difference in ipairs(differences) do
    local name, a, b = difference.name, difference.a, difference.b
    rows[i] = { name = name, a = describe(name, a), b = describe(name, b) }
    if not with_digests and is_digest(a) then rows[i].a, hidden = b and "one version" or "present", true end
    if not with_digests and is_digest(b) then rows[i].b, hidden = a and "another" or "present", true end
  end
  local columns = rows[1] and { { "Name", "name" }, { "A", "a" }, { "B", "b" } }
  local new = section.new("differences", "What differs between the runs", columns, rows)
  if not columns then new.lines[1] = "Nothing: their pins, limits and tasks are the same." end
  if hidden then new.lines[1] = "For their digests, add --pins." end
  return new
end

return pins
