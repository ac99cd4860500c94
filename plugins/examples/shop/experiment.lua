-- Does a page of docs help two simple agents fix three bugs in a shop? 36 trials, with no key.
local tb = require "trialbox"
local search = require "search"

--- A task that is graded on cases which the agent never sees.
---@param id string
---@param prompt string
---@param fix string a script for sed
---@return trialbox.Task
local function task(id, prompt, fix)
  return {
    id = id,
    prompt = prompt,
    verify = { files = "checks", run = { "python3", "tests/check.py", id, "/verify" }, changes = { "shop/**" } },
    solution = { "sed", "-i", fix, "shop/pricing.py" },
  }
end

return tb.experiment {
  name = "shop",
  environment = { limits = { memory = "256M", disk = "64M", time = "2m" } },
  repos = { { url = "./repo", ref = "main" } },
  tasks = {
    task("discount", "An order of exactly 100.00 gets no discount. Fix it.", "s/l > 10000/l >= 10000/"),
    task("shipping", "Small orders ship for free. Fix it.", "s/5000 or/5000 and/"),
    task("refund", "Late returns get nothing back. Fix it.", "s/min(paid +/max(paid -/"),
  },
  agents = {
    search { id = "guesser", tries = 6 },
    search { id = "climber", tries = 14, climb = true },
  },
  treatments = {
    { id = "baseline" },
    { id = "docs", fixtures = { { path = "docs", at = "docs" } } },
  },
  hooks = {
    tb.hook { on_step = function(trial, step)
      if step.kind == "reasoning" and step.text:find("give up") then trial:friction("gave up") end
    end },
  },
  trials = 3,
}
