-- Questions about a data set that is too large to copy. make-data.py writes it, and questions.json.
local tb = require "trialbox"

local tasks = {}
for i, row in ipairs(tb.fixtures.json "questions.json") do
  tasks[i] = { id = row.id, meta = { answer = row.answer },
    prompt = row.question .. " The data is in /shared/datasets/rides. End your reply with the number." }
end

local function stand_in(id, files)
  return tb.agents.command { id = id, files = "answer.awk",
    run = "awk -f /agent/answer.awk /shared/datasets/rides/" .. files }
end

return tb.experiment {
  name = "dataset",
  -- Every trial sees the same files, read-only. Neither limit has to hold them.
  environment = { shared = "datasets/rides", limits = { memory = "256M", disk = "64M", time = "10m" } },
  tasks = tasks,
  -- `meta` stays on the host, so no agent can read the answer.
  verify = function(_, trial)
    local last
    for number in trial.answer:gmatch("%d[%d,]*") do last = tonumber((number:gsub(",", ""))) end
    return last == trial.meta.answer, ("it said %s, and the answer is %s"):format(last, trial.meta.answer)
  end,
  -- These need no key. Yours goes here: tb.agents.claude_code { models = "..." }
  agents = { stand_in("samples", "01.csv"), stand_in("reads-all", "*.csv") },
}
