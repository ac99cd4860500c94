-- Run it with `trialbox run experiment.lua`. It needs no key and no network.
local tb = require "trialbox"

return tb.experiment {
  name = "starter",
  environment = { limits = { time = "1m" } },

  tasks = {
    { id = "sort",
      prompt = "Sort the numbers in numbers.txt, smallest first.",
      -- For a repo: repos = { { url = "../my-project", ref = "main" } },
      fixtures = { { text = "10\n9\n100\n2\n", at = "numbers.txt" } },
      -- This runs in a fresh sandbox that has the agent's changes. Status 0 passes.
      verify = { run = [[test "$(xargs <numbers.txt)" = "2 9 10 100"]] },
      solution = { run = "sort -n -o numbers.txt numbers.txt" } },
  },

  agents = {
    -- A command gets the prompt on standard input.
    tb.agents.command { id = "hasty", run = "sort -o numbers.txt numbers.txt" },

    -- A function drives the sandbox itself.
    tb.agents.lua { id = "careful", run = function(sandbox, trial)
      local numeric = not (sandbox:read("numbers.txt") or ""):find("[^%d\n]")
      trial:step("reasoning", numeric and "These are numbers: sort by value." or "These are words.")
      sandbox:run(numeric and "sort -n -o numbers.txt numbers.txt" or "sort -o numbers.txt numbers.txt")
      return "Sorted."
    end },
  },

  trials = 3,
}
