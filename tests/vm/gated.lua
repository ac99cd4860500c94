-- Each even repeat waits until its machine has /tmp/gate. Each attempt at a trial leaves a mark of its
-- own, both in its row and in its files.
local tb = require "trialbox"

local function run(sandbox, trial)
  local mark = sandbox:read "/proc/sys/kernel/random/uuid"
  trial:step("message", mark)
  trial:annotate("mark", mark)
  while trial.trial % 2 == 0 and not io.open "/tmp/gate" do sandbox:run "held=1; sleep 2; true" end
end

return tb.experiment {
  environment = { limits = { memory = "100M" }, scratch = "memory", location = os.getenv "LOCATION" },
  fixtures = "prices",
  tasks = { { id = "wait", verify = "test -s prices" } },
  agents = { { id = "gated", run = run } },
  trials = 4,
}
