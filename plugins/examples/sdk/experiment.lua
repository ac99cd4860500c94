-- Do my docs and my MCP server help an agent to use my SDK? Start service.py first.
local tb = require "trialbox"

--- Calls the service's admin port from the host. No trial can reach that port.
---@param method string
---@param trial trialbox.Trial
---@return table
local function admin(method, trial)
  local curl <close> = assert(io.popen(
    ("curl -fsS --noproxy '*' --retry 5 --retry-connrefused -X %s http://127.0.0.1:8766/%s"):format(method, trial.id)))
  return tb.json.decode(curl:read "a") or error("the service does not answer; is service.py running?")
end

local function task(id, city, kilograms)
  return { id = id, prompt = ("Book a parcel of %s kg to %s with the parcels SDK."):format(kilograms, city),
    meta = { city = city, grams = kilograms * 1000 } }
end

return tb.experiment {
  name = "sdk",
  tasks = { task("light", "Oslo", 0.5), task("heavy", "Lima", 12) },
  fixtures = { { path = "sdk", at = "/opt/sdk" } },
  env = { PYTHONPATH = "/opt/sdk" },
  environment = {
    limits = { memory = "512M", disk = "64M", time = "5m" },
    network = { services = { parcels = {
      address = "127.0.0.1:8765",
      concurrency = 8, -- each trial has an account of its own
      before = function(trial) return { PARCELS_TOKEN = admin("PUT", trial).token } end,
      after = function(trial) admin("DELETE", trial) end,
    } } },
  },
  -- What counts is what the service holds, and not what the agent says.
  verify = function(_, trial)
    local parcels = admin("GET", trial).parcels
    return #parcels == 1 and parcels[1].city == trial.meta.city and parcels[1].grams == trial.meta.grams,
      "the account holds " .. tb.json.encode(parcels)
  end,
  agents = {
    -- A stand-in that needs no key. Yours goes here: tb.agents.claude_code { models = "..." }
    tb.agents.command { id = "stand-in", run = "./agent.py" },
  },
  treatments = {
    { id = "baseline" },
    { id = "docs", fixtures = { { path = "manual/parcels.md", at = "docs/" } } },
    { id = "mcp", mcp = { manual = { run = "python3 mcp_server.py", files = "manual" } } },
  },
  trials = 2,
}
