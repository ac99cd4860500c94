-- Checks that no user or group has an id in the range that the policy reserves for trials. The helper checks the local
-- files and its caller at each start. This check also asks directory services, which would be too slow there.
local common = require "trialbox.site.common"
local native = require "trialbox.site.native"

local ENOENT = 2

---@alias trialbox.CheckIds fun(first: number, count: number, owner: string)

---@param check trialbox.CheckIds
local function check_listed(check)
  for _, account in ipairs(native.accounts()) do
    if account.uid then check(account.uid, 1, "the user " .. account.name) end
    check(account.gid, 1, (account.uid and "the group of " or "the group ") .. account.name)
  end
end

--- Lines are NAME:FIRST:COUNT.
---@type fun(check: trialbox.CheckIds, path: string)
local function check_subordinate(check, path)
  local file <close>, why, code = io.open(path)
  if not file and code ~= ENOENT then error(why, 0) end
  for line in (file and file:read "a" or ""):gmatch "[^\n]+" do
    local name, first, count = line:match "^([^:]*):%s*(%d*)[^:]*:%s*(%d*)"
    if name then check(tonumber(first) or 0, tonumber(count) or 0, ("the range in %s of %s"):format(path, name)) end
  end
end

---@type fun(check: trialbox.CheckIds, accounts?: (string|integer)[], find: function, kind: string)
local function check_named(check, accounts, find, kind)
  for _, account in ipairs(accounts or {}) do
    local id = find(account)
    if id then check(id, 1, ("the %s %s"):format(kind, type(account) == "string" and account or "of a rule")) end
  end
end

---@param policy trialbox.Policy
local function check_all(policy)
  local last = policy.first_id + policy.id_count - 1
  local function check(first, count, owner)
    if first > last or count <= policy.first_id - first then return end
    common.fail("the id range %d-%d overlaps %s (%d); move it with ids.first, or shrink it with ids.blocks",
      policy.first_id, last, owner, first)
  end
  check_listed(check)
  check_subordinate(check, "/etc/subuid")
  check_subordinate(check, "/etc/subgid")
  for _, rule in ipairs(policy.written.rules or {}) do
    check_named(check, rule.users, native.find_user, "user")
    check_named(check, rule.groups, native.find_group, "group")
  end
end

--- Covers every account that the name service lists, and every one that the policy names.
---@param policy trialbox.Policy
---@return true?, string?
return function(policy)
  local is_clear, why = pcall(check_all, policy)
  if is_clear then return true end
  return nil, ("%s: %s"):format(native.place { "ids" }, why)
end
