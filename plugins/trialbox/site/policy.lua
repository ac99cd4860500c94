-- `trialbox policy`: checking a policy, and what it means for one user.
local check_id_range = require "trialbox.site.id_range"
local common = require "trialbox.site.common"
local formats = require "trialbox.formats.native"
local json = require "trialbox.formats.lib.json"
local lint = require "trialbox.site.lint"
local native = require "trialbox.site.native"

local must = common.must

local commands = {}

---@param arguments trialbox.Arguments
---@return integer
function commands.check(arguments)
  local path = arguments.operands[1] or common.process.policy
  local policy = must(native.read_policy(path))
  must(check_id_range(policy))
  local warnings, count = lint(policy, path), #policy.rules
  for _, warning in ipairs(warnings) do common.say(io.stderr, "warning: %s", warning) end
  common.say(io.stdout, "%s is valid: %d rule%s, digest %s", path, count, count == 1 and "" or "s", policy.digest)
  return warnings[1] and arguments.strict and 1 or 0
end

---@type fun(title: string, text?: string)
local function show(title, text)
  common.say(io.stdout, "%-12s%s", title, text)
end

---@type fun(title: string, items?: string[], otherwise: string)
local function show_list(title, items, otherwise)
  show(title, items and items[1] and table.concat(items, ", ") or otherwise)
end

---@type fun(title: string, amounts: trialbox.Amounts, left_out?: string)
local function show_amounts(title, amounts, left_out)
  local items = {}
  for _, resource in ipairs(common.RESOURCES) do
    if amounts[resource] and resource ~= left_out then
      table.insert(items, resource .. " " .. common.format_amount(resource, amounts[resource]))
    end
  end
  show_list(title, items, "no cap")
end

---@type fun(policy: trialbox.Policy, grant: trialbox.Grant, uid: integer)
local function show_grant(policy, grant, uid)
  local caps, rule, shared = policy.rules[grant.rule], policy.written.rules[grant.rule], {}
  show("rule", ("%d, which names %s at %s"):format(grant.rule, grant.account and json.encode(grant.account) or "",
    grant.place))
  show_amounts("trial", grant.trial, "trials")
  show_amounts("by default", grant.defaults, "trials")
  show_amounts("total", caps.total)
  show_amounts("pool", caps.pool)
  show_amounts("site", policy.site)
  show("root", rule.root and "allowed inside a trial" or "no")
  show_list("network", rule.network, "none")
  show_list("providers", rule.providers, "none")
  for i, name in ipairs(rule.shared or {}) do shared[i] = ("%s (%s)"):format(name, policy.written.shared[name]) end
  show_list("shared", shared, "none")
  local cap = caps.store_size
    and (", up to %s (advisory without a file system quota)"):format(formats.size(caps.store_size))
  show("store", ("%s/%d%s"):format(policy.store, uid, cap or ""))
  show("retention", policy.retention and formats.duration(policy.retention) or "not stated")
  show("location", policy.location ~= "" and policy.location or "not stated")
end

---@param arguments trialbox.Arguments
---@return integer
function commands.explain(arguments)
  local policy = must(native.read_policy(arguments.policy or common.process.policy))
  local named = arguments.operands[1] and must(native.parse_user(arguments.operands[1]))
  local uid = named or common.process.uid
  show("user", ("%s (uid %d)"):format(native.user_name(uid), uid))
  local grant, refusal = native.grant(named)
  if not grant then
    show("refused", refusal)
    return 1
  end
  show_grant(policy, grant, uid)
  if common.is_drained() then show("drained", "new trials wait until the maintenance is over") end
  return 0
end

return commands
