-- What comes before the agent or the tests in a sandbox: /logs, the entry point and the health checks.
local tb = require "trialbox"
local refuse = require("trialbox.refusal").raise

local MAKE_LOGS = "mkdir -p /logs/agent /logs/artifacts /logs/verifier && chmod 777 /logs/*"
-- An entry point's last act is mostly to run its arguments. One that never does has ten seconds.
local ENTERED = "/logs/agent/.entered"
local AWAIT_ENTRY = ("for _ in $(seq 100); do rm %s && break; sleep 0.1; done; true"):format(ENTERED)
-- The arguments last only for an entry point that waits for them. Many, such as that of Node's images, just `exec`
-- them, and a process left over would cost the tests an ordinary /logs/verifier.
local IDLE = (": >%s; [ $PPID = 1 ] || exec sleep infinity"):format(ENTERED)

-- Under Harbor, seconds pass before an agent's first command, and tasks with no health check count on that.
-- So what the entry point has started gets up to twenty seconds to come to rest, and containers get two.
local AWAIT_REST = [[
for _ in $(seq 200); do
  sleep 0.1
  for file in /proc/[0-9]*/stat; do
    read -r line <"$file" && case $line in "1 "* | "$$ "*) ;; *") "[RD]" "*) continue 2 ;; esac
  done
  break
done 2>/dev/null; true]]
local AWAIT_CONTAINERS = "sleep 2"

local function lacks_check(containers)
  for _, container in pairs(containers or {}) do
    if not (container.ready or container.once) then return true end
  end
end

---@param process trialbox.ComposeProcess
---@param named_user? string the container's, unless only its image can tell
---@param check? table the settings' `healthcheck`
---@param containers? table<string, trialbox.Container>
---@return trialbox.Service[]
return function(process, named_user, check, containers)
  local user = named_user or "root"
  local services = { { id = "logs", ready = MAKE_LOGS, user = "root" } }
  local has_command = process.run and process.run[1]
  if not process.entrypoint or process.entrypoint[1] or has_command then
    local await = process.run and AWAIT_REST or AWAIT_ENTRY .. "\n" .. AWAIT_REST
    services[#services + 1] = { id = "entrypoint", user = process.entrypoint and user or named_user,
      ready = not (check or process.ready) and await or nil,
      run = tb.join(process.entrypoint, process.run or { "sh", "-c", IDLE }),
      entrypoint = not process.entrypoint and (has_command and "if any" or "required") or nil }
  end
  if lacks_check(containers) then
    services[#services + 1] = { id = "pause", user = "root", ready = AWAIT_CONTAINERS }
  end
  if process.ready then
    services[#services + 1] = { id = "main", user = user, ready = process.ready, time = process.time,
      interval = process.interval }
  end
  if check then
    local each_try = (check.interval_sec or 5) + (check.timeout_sec or 30)
    services[#services + 1] = { id = "healthcheck", user = user,
      ready = { "bash", "-c", check.command or refuse("task.toml: environment.healthcheck has no command") },
      time = (check.start_period_sec or 0) + math.max(check.retries or 3, 1) * each_try }
  end
  return services
end
