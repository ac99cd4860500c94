-- A benchmark from a JSON Lines file: each line has a prompt, hidden tests and a reference solution.
local tb = require "trialbox"

local tasks = {}
for i, row in ipairs(tb.fixtures.jsonl "problems.jsonl") do
  tasks[i] = {
    id = row.id,
    prompt = row.prompt .. " It is in answer.py.",
    tags = row.tags,
    fixtures = { { text = row.start, at = "answer.py" } },
    -- The agent never sees this file, and no change but to answer.py reaches it.
    verify = tb.graders.pytest {
      files = { { text = row.tests, at = "/workspace/test_answer.py" } },
      changes = "answer.py",
    },
    solution = { files = { { text = row.solution, at = "answer.py" } }, run = "cp /solution/answer.py ." },
  }
end

return tb.experiment {
  name = "jsonl",
  environment = { limits = { memory = "256M", disk = "64M", time = "5m" } },
  tasks = tasks,
  agents = {
    -- Stand-ins that need no key. Yours goes here: tb.agents.claude_code { models = "..." }
    tb.agents.command { id = "one-trick", run = "sed -i 's/range(1, n)/range(1, n + 1)/' answer.py" },
    tb.agents.solution(),
  },
}
