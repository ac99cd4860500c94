-- Each trial notes how many were alive when it began.
local tb = require "trialbox"
local alive = 0

return tb.experiment {
  environment = { limits = { memory = "200M" }, scratch = "memory" },
  tasks = { { id = "wait" } },
  agents = { tb.agents.command { id = "sleep", run = { "sleep", os.getenv "HOLD" and "900" or "3" } } },
  hooks = tb.hook {
    on_start = function(trial)
      alive = alive + 1
      trial:annotate("alive", alive)
    end,
    on_finish = function() alive = alive - 1 end,
  },
  trials = 2,
}
