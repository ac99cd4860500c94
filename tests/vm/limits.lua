-- An agent for each limit that ends a trial, named after it.
local tb = require "trialbox"

return tb.experiment {
  environment = { limits = { memory = "32M", disk = "16M" } },
  tasks = { { id = "task" } },
  agents = {
    tb.agents.command { id = "memory", run = "dd if=/dev/zero of=/dev/null bs=64M count=1" },
    tb.agents.command { id = "disk", run = "head -c 20M /dev/zero >a" },
  },
}
