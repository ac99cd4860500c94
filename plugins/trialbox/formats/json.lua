-- A report's summary as JSON.
local json = require "trialbox.formats.lib.json"

---@param run trialbox.Run
local function write(run)
  io.write(json.encode(run.summary(), { indent = true }), "\n")
end

---@type trialbox.Format
return { report = write, compare = write }
