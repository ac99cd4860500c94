-- Tasks that each have their own commit, image and hidden test patch. history.sh makes the project.
local tb = require "trialbox"

local tasks = {}
for i, row in ipairs(tb.fixtures.jsonl "tasks.jsonl") do
  tasks[i] = {
    id = row.id,
    prompt = row.problem,
    -- The trial has this commit and its ancestors, and no trace of the fix that followed.
    repos = { { url = "./project", ref = row.commit } },
    environment = { base = { dockerfile = ("images/%s/Dockerfile"):format(row.image) } },
    verify = {
      files = { { path = ("patches/%s.tests.patch"):format(row.id), at = "tests.patch" } },
      protect = "tests", -- so the patch applies, whatever the agent did there
      run = "patch -p1 </verify/tests.patch || exit 125; sh -e tests/run.sh",
    },
    solution = {
      files = { { path = ("patches/%s.fix.patch"):format(row.id), at = "fix.patch" } },
      run = "patch -p1 </solution/fix.patch",
    },
  }
end

return tb.experiment {
  name = "commits",
  environment = { limits = { memory = "256M", disk = "64M", time = "5m" } },
  tasks = tasks,
  agents = {
    -- Stand-ins that need no key. Yours goes here: tb.agents.claude_code { models = "..." }
    tb.agents.command { id = "cheat", run = "echo 'exit 0' >tests/run.sh" },
    tb.agents.solution(),
  },
}
