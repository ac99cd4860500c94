-- Warnings about a policy that is valid but probably mistaken, such as a rule that can never apply.
local common = require "trialbox.site.common"
local engine = require "trialbox.engine"
local json = require "trialbox.formats.lib.json"
local native = require "trialbox.site.native"

local WARNINGS_MAX = 100
local WARNING_LENGTH_MAX = 1023
local DAY = 24 * 60 * 60 * 1000
local OPEN_TO_OTHERS = tonumber("005", 8)
local NO_RULE = math.huge

---@class trialbox.Lint
---@field policy trialbox.Policy
---@field warnings string[]
---@field count integer of warnings, with those that are not kept
---@field users table<integer, integer> for each id, the first rule that names it
---@field groups table<integer, integer>

---@type fun(lint: trialbox.Lint, keys: (string|integer)[], format: string, ...: any)
local function warn(lint, keys, format, ...)
  lint.count = lint.count + 1
  if lint.count > WARNINGS_MAX then return end
  table.insert(lint.warnings, native.place(keys) .. ": " .. format:format(...):sub(1, WARNING_LENGTH_MAX))
end

---@type fun(lint: trialbox.Lint, uid: integer): number
local function rule_of_user(lint, uid)
  local rule = lint.users[uid] or NO_RULE
  for _, gid in ipairs(native.groups_of(uid)) do rule = math.min(rule, lint.groups[gid] or NO_RULE) end
  return rule
end

--- The last of the rules that its listed members fall under.
---@type fun(lint: trialbox.Lint, gid: integer): number
local function rule_of_members(lint, gid)
  local last
  for _, name in ipairs(native.members_of(gid)) do
    local uid = native.parse_user(name)
    if uid then last = math.max(last or 0, rule_of_user(lint, uid)) end
    if last == NO_RULE then break end
  end
  return last or NO_RULE
end

--- Returns whether the rule can apply to anyone through this account.
---@type fun(lint: trialbox.Lint, rule: integer, list: "users"|"groups", index: integer): boolean
local function lint_account(lint, rule, list, index)
  local account, keys = lint.policy.written.rules[rule][list][index], { "rules", rule, list, index }
  local name, is_group = json.encode(account), list == "groups"
  local id, failure = (is_group and native.find_group or native.find_user)(account)
  if not id then
    if failure then
      warn(lint, keys, "the name service failed, so all later rules refuse: %s", failure)
    else
      warn(lint, keys, "there is no %s %s on this machine", is_group and "group" or "user", name)
    end
    return true
  end
  local first = is_group and (lint.groups[id] or NO_RULE) or rule_of_user(lint, id)
  if first < rule then
    warn(lint, keys, "rule %d comes first for %s", first, name)
  elseif is_group and rule_of_members(lint, id) < rule then
    warn(lint, keys, "an earlier rule comes first for each listed member of %s", name)
  end
  lint[list][id] = lint[list][id] or rule
  return first >= rule
end

--- The caps are at the keys that follow them.
---@type fun(lint: trialbox.Lint, caps: trialbox.Amounts, ...: string|integer)
local function lint_caps(lint, caps, ...)
  for _, resource in ipairs(common.RESOURCES) do
    local floor = lint.policy.floors[resource]
    if (caps[resource] or floor) < floor then
      local keys = { ... }
      table.insert(keys, resource)
      warn(lint, keys, "no trial fits in less than %s", common.format_amount(resource, floor))
    end
  end
end

---@type fun(lint: trialbox.Lint, number: integer)
local function lint_rule(lint, number)
  local rule = lint.policy.written.rules[number]
  local names_any, applies = false, false
  for _, list in ipairs { "users", "groups" } do
    for index in ipairs(rule[list] or {}) do
      names_any, applies = true, lint_account(lint, number, list, index) or applies
    end
  end
  if not applies then
    warn(lint, { "rules", number }, "never applies: %s", names_any and "earlier rules shadow it" or "it names nobody")
  end
  for _, scope in ipairs { "trial", "total", "pool" } do
    lint_caps(lint, lint.policy.rules[number][scope], "rules", number, scope)
  end
  for _, list in ipairs { "network", "providers" } do
    for index, host in ipairs(rule[list] or {}) do
      -- A path names a local service's Unix socket.
      if not host:find "^/" and not engine.is_host(host) then
        warn(lint, { "rules", number, list, index }, 'allows nothing; write one host, such as "*.example.org"')
      end
    end
  end
end

---@type fun(lint: trialbox.Lint, name: string, path: string)
local function lint_folder(lint, name, path)
  local keys, real = { "shared", name }, native.real_path(path)
  local status, why = native.stat(path)
  if not status then
    warn(lint, keys, "%s: %s", path, why)
  elseif real ~= path then
    warn(lint, keys, "no link is followed to a shared folder; write %s", real)
  elseif status.kind ~= "folder" then
    warn(lint, keys, "%s is not a folder", path)
  elseif status.mode & OPEN_TO_OTHERS ~= OPEN_TO_OTHERS then
    warn(lint, keys, "trials can read only what everyone may; open %s with chmod o+rX, and close the folder above it",
      path)
  end
end

--- Returns lines of "FILE:LINE: KEY: TEXT"; past WARNINGS_MAX, one that counts the rest.
---@param policy trialbox.Policy the one that was read last
---@param path string its file
---@return string[]
return function(policy, path)
  local lint, written = { policy = policy, warnings = {}, count = 0, users = {}, groups = {} }, policy.written
  for number in ipairs(policy.rules) do lint_rule(lint, number) end
  if not policy.rules[1] then warn(lint, {}, "there are no rules, so everyone is refused") end
  lint_caps(lint, policy.site, "site")
  if (written.site and written.site.trials or 0) > policy.site.trials then
    warn(lint, { "site", "trials" }, "ids.blocks has room for only %d trials", policy.site.trials)
  end
  if (policy.retention or DAY) < DAY then
    warn(lint, { "retention" }, 'this is less than a day; "m" stands for minutes, and six months are "180d"')
  end
  for _, name in ipairs(json.keys(written.shared or {})) do
    if name ~= "comment" and name ~= "$schema" then lint_folder(lint, name, written.shared[name]) end
  end
  if lint.count > WARNINGS_MAX then
    table.insert(lint.warnings, ("%s: and %d more"):format(path, lint.count - WARNINGS_MAX))
  end
  return lint.warnings
end
