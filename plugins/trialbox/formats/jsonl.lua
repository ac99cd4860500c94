-- Result rows as JSON, one to a line, each with its task's `tags` and `meta` and its `answer`.
local json = require "trialbox.formats.lib.json"

---@param run trialbox.Run
local function write(run)
  local out, tags, task, meta = io.stdout, run.tags(), nil, nil
  for row in run.rows() do
    local answer <close> = run.open(row, "answer")
    local own_task = row.task
    if not meta or own_task ~= task then task, meta = own_task, tostring(run.meta(row)) end
    out:write(tostring(row):match "^(.*)}", ',"tags":', tags[task] or "[]", ',"meta":', meta, ',"answer":',
      answer and json.encode((assert(answer:read "a"))) or "null", "}\n")
  end
end

---@type trialbox.Format
return { results = write }
