-- Says that a report is about only a part of its run.
local json = require "trialbox.formats.lib.json"

local VALUES_NAMED = 10

---@param filters table<string, string[]> a run's
---@return string
local function describe(filters)
  local options = {}
  for i, key in ipairs(json.keys(filters)) do
    local values = filters[key]
    options[i] = ("%s %s%s"):format(key, table.concat(values, " or ", 1, math.min(#values, VALUES_NAMED)),
      #values > VALUES_NAMED and (" or %d more"):format(#values - VALUES_NAMED) or "")
  end
  return ("A filter is on: this report counts only the trials with %s."):format(table.concat(options, ", and "))
end

return { describe = describe }
