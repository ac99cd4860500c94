-- What `results` adds to each row from other files of the run.
local json = require "trialbox.formats.lib.json"

local extras = {}

--- The tags of each task that has any, as JSON.
---@param run trialbox.Run
---@return table<string, string>
function extras.tags(run)
  local by_task, tasks = {}, run.recorded "tasks"
  for _, task in ipairs(type(tasks) == "table" and tasks or {}) do
    local id, tags = json.object(task).id, json.object(task).tags
    if id and type(tags) == "table" and tags[1] then by_task[id] = json.encode(tags) end
  end
  return by_task
end

---@type fun(run: trialbox.Run, row: trialbox.RowView): string?
function extras.answer(run, row)
  local file <close> = run.open(row, "answer")
  return file and file:read "a"
end

return extras
