-- Does a page of docs help two simple agents fix nine bugs in a shop? 36 trials, with no key.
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
    task("tax", "There is far too much tax on all but food. Fix it.", "s/net + 20/net * 20/"),
    task("bulk", "A dozen items get no bulk price. Fix it.", "s/count > 12/count >= 12/"),
    task("coupon", "A coupon makes an order cost more. Fix it.", "s/subtotal + value/subtotal - value/"),
    task("points", "Every order earns at least 500 points. Fix it.", "s/max(earned/min(earned/"),
    task("wrapping", "Three items are wrapped for free. Fix it.", "s/items <= 3/items < 3/"),
    task("instalment", "An instalment is more than the whole price. Fix it.", "s|owed . months|owed // months|"),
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
}
