-- Each trial makes one call to the scripted provider on its own machine, and the run may make four.
local tb = require "trialbox"

return tb.experiment {
  environment = { limits = { memory = "100M" }, scratch = "memory" },
  providers = { lab = { api = "openai", url = "http://127.0.0.1:8900", key_env = "LAB_KEY" } },
  tasks = { { id = "ask" } },
  agents = {
    { id = "asker", provider = "lab", models = "m", run = function(_, trial)
      trial:ask { provider = "lab", model = "m", prompt = "Hello." }
    end },
  },
  budget = { run = { calls = 4 } },
  trials = 12,
}
