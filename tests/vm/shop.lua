-- Half of its trials pass. Each takes a repo, a fixture and a verifier.
local tb = require "trialbox"

return tb.experiment {
  environment = { limits = { memory = "100M", time = "5m" }, scratch = "memory" },
  repos = "shop",
  fixtures = "prices",
  tasks = { { id = "fix", verify = { run = "grep -qx fixed bug && test -s prices", time = "4m" } } },
  agents = { { id = "good", run = "echo fixed >bug" }, { id = "idle", run = "true" } },
  trials = 2,
}
