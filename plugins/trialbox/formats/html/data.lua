-- The page's data, which base.js reads. All that comes from a run goes in as JSON, which the page shows only as text.
local json = require "trialbox.formats.lib.json"
local native = require "trialbox.formats.native"
local statistics = require "trialbox.formats.statistics"

local STATUS_NUMBERS = { passed = 0, failed = 1, ungraded = 2, error = 3 }

local data = {}

--- So that no text from a run can close the element. It stays valid, since JSON has a "<" only within a string.
---@type fun(text: string): string
local function escape(text)
  return native.replace(text, "<", "\\u003c")
end

---@type fun(id: string, write: fun())
local function write_element(id, write)
  io.write('<script type="application/json" id="data-', id, '">')
  write()
  io.write "</script>\n"
end

--- Prints a JSON text as the element that `readData(id)` reads.
---@type fun(id: string, text: string)
function data.write(id, text)
  write_element(id, function() io.write(escape(text)) end)
end

--- A list for each task: its id, and then its tags.
---@type fun(run: trialbox.Run, count: integer)
local function write_tasks(run, count)
  local tags = run.tags()
  for number = 1, count do
    local id = statistics.task(number)
    io.write(number == 1 and "[[" or ",[", escape(json.encode(id) .. (tags[id] and "," .. tags[id]:sub(2) or "]")))
  end
  io.write "]"
end

--- A list for each trial, whose items base.js gives names to. Places count from 0 there.
---@type fun(friction: trialbox.Friction, count: integer)
local function write_trials(friction, count)
  local event = 1
  io.write "["
  for number = 1, count do
    local id, task, arm, repetition, status, suspect = statistics.trial(number)
    io.write(('%s["%s",%d,%d,%d,%d,%d'):format(number == 1 and "" or ",", id, task - 1, arm - 1, repetition,
      STATUS_NUMBERS[status], suspect and 1 or 0))
    while friction.trials[event] == number do
      io.write(",", friction.groups[event] - 1)
      event = event + 1
    end
    io.write "]"
  end
  io.write "]"
end

--- Prints the tasks, the trials and the texts of their friction.
---@type fun(run: trialbox.Run, summary: trialbox.Summary)
function data.write_lists(run, summary)
  local friction = statistics.friction()
  write_element("tasks", function() write_tasks(run, summary.tasks) end)
  write_element("trials", function() write_trials(friction, summary.trials) end)
  data.write("friction", json.encode(friction.texts))
end

return data
