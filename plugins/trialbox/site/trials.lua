-- `trialbox ps`, `usage`, `kill` and `drain`: the trials that live now.
local common = require "trialbox.site.common"
local json = require "trialbox.formats.lib.json"
local listing = require "trialbox.formats.lib.listing"
local native = require "trialbox.site.native"

local COMMAND_LENGTH_MAX = 1024
local KILL_TIMEOUT, KILL_PAUSE, DRAIN_PAUSE = 30 * 1000, 20, 200
local ENOENT = 2

local fail, must, caller = common.fail, common.must, common.process.uid

local commands = {}

--- A row of a listing, from pairs of a key and its value. It keeps their order, and leaves out those with no value.
---@type fun(members: [string, any][]): table
local function make_row(members)
  local values, keys = {}, {}
  for _, member in ipairs(members) do
    if member[2] ~= json.null then values[member[1]] = member[2] end
    if member[2] ~= nil then table.insert(keys, member[1]) end
  end
  return json.pick(values, keys)
end

---@type fun(slot: trialbox.Slot): table
local function describe_slot(slot)
  local words = common.read(("/proc/%d/cmdline"):format(slot.pid), COMMAND_LENGTH_MAX)
  return make_row {
    { "id", slot.id },
    { "ids", slot.id and ("%d-%d"):format(slot.first_id, slot.last_id) },
    { "user", native.user_name(slot.uid) },
    { "uid", slot.uid },
    { "state", slot.id and "running" or slot.waits_for and "waiting" or "asking" },
    { "seconds", slot.seconds },
    { "memory", slot.amounts.memory },
    { "cpus", slot.amounts.cpus },
    { "pids", slot.amounts.pids },
    { "disk", slot.amounts.disk },
    { "pid", slot.pid },
    { "command", words ~= "" and words:sub(1, -2):gsub("\0", " ") or nil },
  }
end

---@param arguments trialbox.Arguments
---@return integer
function commands.ps(arguments)
  local rows = {}
  for i, slot in ipairs(must(native.slots())) do rows[i] = describe_slot(slot) end
  if common.is_drained() then common.say(io.stderr, "trialbox: the site is drained, so new trials wait") end
  listing.print("ps", arguments.format or "text", rows)
  return 0
end

---@type fun(policy: trialbox.Policy, slots: trialbox.Slot[], uid: integer): table
local function describe_user(policy, slots, uid)
  local grant = native.grant(uid ~= caller and uid or nil)
  local held, waits_for = { trials = 0, memory = 0, cpus = 0, disk = 0 }, nil
  for _, slot in ipairs(slots) do
    if slot.uid == uid then
      waits_for = slot.waits_for or waits_for
      for resource, sum in pairs(slot.id and held or {}) do held[resource] = sum + slot.amounts[resource] end
    end
  end
  local members = {
    { "user", native.user_name(uid) }, { "uid", uid }, { "rule", grant and grant.rule }, { "waits_for", waits_for },
  }
  for _, resource in ipairs { "trials", "memory", "cpus", "disk" } do
    table.insert(members, { resource, held[resource] })
    table.insert(members, { resource .. "_cap", grant and grant.total[resource] or json.null })
  end
  table.insert(members, { "store", native.store_size(("%s/%d"):format(policy.store, uid)) })
  table.insert(members, { "store_cap", grant and policy.rules[grant.rule].store_size or json.null })
  return make_row(members)
end

--- The caller; or for root, all who have a store or a trial. They are sorted as text.
---@type fun(policy: trialbox.Policy, slots: trialbox.Slot[]): string[]
local function find_users(policy, slots)
  local uids = {}
  if caller == 0 then
    local names, why = native.list(policy.store)
    if not names then fail("%s: %s", policy.store, why) end
    for _, name in ipairs(names or {}) do uids[name] = name:find "^%d+$" and math.tointeger(tonumber(name)) or nil end
  else
    uids[tostring(caller)] = true
  end
  for _, slot in ipairs(slots) do uids[tostring(slot.uid)] = true end
  return json.keys(uids)
end

---@param arguments trialbox.Arguments
---@return integer
function commands.usage(arguments)
  local policy, slots, rows = must(native.read_policy(common.process.policy)), must(native.slots()), {}
  for i, uid in ipairs(find_users(policy, slots)) do rows[i] = describe_user(policy, slots, tonumber(uid, 10)) end
  listing.print("usage", arguments.format or "text", rows)
  return 0
end

---@type fun(arguments: trialbox.Arguments): trialbox.Slot[]
local function choose_targets(arguments)
  local ids, user = arguments.operands, arguments.user
  if (ids[1] and 1 or 0) + (user and 1 or 0) + (arguments.all and 1 or 0) ~= 1 then
    fail "give either ids from trialbox ps, --all or --user"
  end
  local uid = user and must(native.parse_user(user))
  if uid and uid ~= caller and caller ~= 0 then fail "only root may kill another user's trials" end
  local targets, by_id = {}, {}
  for _, slot in ipairs(must(native.slots())) do
    if slot.id then by_id[slot.id] = slot end
    if slot.id and (arguments.all or slot.uid == uid) then table.insert(targets, slot) end
  end
  for i, id in ipairs(ids) do
    targets[i] = id:find "^%d+$" and by_id[tonumber(id)]
    if not targets[i] then fail('%s no trial "%s"; see trialbox ps', caller ~= 0 and "you have" or "there is", id) end
  end
  return targets
end

--- The helper refuses to kill a trial that is just starting or ending. So this asks again and again, until the trials
--- are gone from the ledger.
---@param arguments trialbox.Arguments
---@return integer
function commands.kill(arguments)
  local targets, asked = choose_targets(arguments), {}
  for _, slot in ipairs(targets) do asked[slot.id] = slot.asked end
  local now = native.sleep(0)
  local deadline = now + KILL_TIMEOUT
  repeat
    local is_late, any_left = now >= deadline, false
    for _, slot in ipairs(must(native.slots())) do
      if slot.id and asked[slot.id] == slot.asked then
        local _, why = native.kill(slot.id)
        if is_late then
          fail("trial %d has not ended: %s", slot.id, why or "a process of it may be stuck in the kernel")
        end
        any_left = true
      end
    end
    if any_left then now = native.sleep(KILL_PAUSE) end
  until not any_left
  common.say(io.stdout, "killed %d trial%s", #targets, #targets == 1 and "" or "s")
  return 0
end

---@param position string
local function set_drain(position)
  local path = common.process.drain
  if position ~= "on" and position ~= "off" then fail('"%s" is neither on nor off', position) end
  if caller ~= 0 then fail "only root may drain the site or open it again" end
  if position == "on" then
    must(native.replace { path = path, text = "While this file exists, new trials wait: trialbox drain off\n" })
  else
    local removed, why, code = os.remove(path)
    must(removed or code == ENOENT, why)
  end
end

local function wait_for_trials()
  while true do
    local any_left = false
    for _, slot in ipairs(must(native.slots())) do any_left = any_left or not slot.waits_for end
    if not common.is_drained() then fail "the site was opened again meanwhile" end
    if not any_left then return end
    native.sleep(DRAIN_PAUSE)
  end
end

---@param arguments trialbox.Arguments
---@return integer
function commands.drain(arguments)
  local position = arguments.operands[1]
  if arguments.wait and position ~= "on" then fail '--wait goes with "on"' end
  if position then set_drain(position) end
  if arguments.wait then wait_for_trials() end
  common.say(io.stdout, arguments.wait and "drained: no trial is left, and new ones wait"
    or common.is_drained() and "drained: live trials go on, and new ones wait"
    or "open: new trials start")
  return 0
end

return commands
