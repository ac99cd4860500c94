-- Result rows as JSON, one to a line, each with its task's `tags` and `meta` and its `answer`.
local json = require "trialbox.formats.lib.json"

---@param run trialbox.Run
local function write(run)
  local out, tags, task, meta = io.stdout, run.tags(), nil, nil
  for row in run.rows() do
    local line, answer, own_task = tostring(row), run.answer(row), row.task
    if not meta or own_task ~= task then task, meta = own_task, tostring(run.meta(row)) end
    out:write(line:sub(-1) == "}" and line:sub(1, -2) or line:match "^(.*)}", ',"tags":', tags[task] or "[]",
      ',"meta":', meta, ',"answer":', answer and json.encode(answer) or "null", "}\n")
  end
end

---@type trialbox.Format
return { results = write }
