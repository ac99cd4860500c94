-- What comes before the agent in a task's sandbox: /logs, the entry point and the health check.
local tb = require "trialbox"
local refuse = require("trialbox.harbor.folder").refuse

local MAKE_LOGS = "mkdir -p /logs/agent /logs/artifacts /logs/verifier && chmod 777 /logs/*"
-- An entry point's last act is mostly to run its arguments. One that never does has ten seconds.
local ENTERED = "/logs/agent/.entered"
local AWAIT_ENTRY = ("for _ in $(seq 100); do rm %s && break; sleep 0.1; done; true"):format(ENTERED)

---@param stage trialbox.HarborStage
---@param check? table the settings' `healthcheck`
---@return trialbox.Service[]
return function(stage, check)
  local services = { { id = "logs", ready = MAKE_LOGS, user = "root" } }
  if stage.entrypoint then
    services[#services + 1] = { id = "entrypoint", user = stage.user or "root",
      run = tb.join(stage.entrypoint, { "sh", "-c", ": >" .. ENTERED .. "; exec sleep infinity" }),
      ready = not check and AWAIT_ENTRY or nil }
  end
  if check then
    local each_try = (check.interval_sec or 5) + (check.timeout_sec or 30)
    services[#services + 1] = { id = "healthcheck", user = stage.user or "root",
      ready = { "bash", "-c", check.command or refuse("task.toml: environment.healthcheck has no command") },
      time = (check.start_period_sec or 0) + math.max(check.retries or 3, 1) * each_try }
  end
  return services
end
