-- `trialbox doctor`: whether this machine can run trials. No probe needs privilege or changes the machine.
local Checkup = require "trialbox.site.doctor.checkup"
local common = require "trialbox.site.common"
local install = require "trialbox.site.doctor.install"
local kernel = require "trialbox.site.doctor.kernel"
local native = require "trialbox.site.native"

---@type [string, fun(checkup: trialbox.Checkup)][]
local PROBES = {
  { "kernel", kernel.features },
  { "namespaces", kernel.namespaces },
  { "cgroups", kernel.cgroups },
  { "loop devices", kernel.loop_devices },
  { "tun", kernel.tun },
  { "helper", install.helper },
  { "policy", install.policy },
  { "store", install.store },
  { "syslog", install.syslog },
  { "a trial", install.trial },
}

---@return integer
return function()
  local policy, status = native.read_policy(common.process.policy), 0
  for _, probe in ipairs(PROBES) do
    local checkup = Checkup.new(policy)
    probe[2](checkup)
    common.say(io.stdout, "%-6s%s", checkup.has_error and "FAIL" or checkup.has_warning and "note" or "ok", probe[1])
    for _, line in ipairs(checkup.lines) do common.say(io.stdout, "      %s", line) end
    io.stdout:flush()
    if checkup.has_error then status = 1 end
  end
  return status
end
