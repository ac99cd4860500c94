-- The commands that look after a site, by name. host/cli/lua.c calls them. Each returns its exit status, or raises an
-- error. Root runs them, so no plugin can replace these modules.
local policy = require "trialbox.site.policy"
local trials = require "trialbox.site.trials"

---@type table<string, fun(arguments: trialbox.Arguments): integer>
return {
  doctor = require "trialbox.site.doctor",
  ["policy check"] = policy.check,
  ["policy explain"] = policy.explain,
  ps = trials.ps,
  usage = trials.usage,
  kill = trials.kill,
  drain = trials.drain,
}
