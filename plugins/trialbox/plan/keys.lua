-- A trial's keys: for each key of its value, a digest of what that holds. The trial's digest is that of
-- its keys, and a run records them, so that a change can be named and no value need be stored.
--
-- The whole value is walked, so a new key is covered without being listed. Only what the schema marks
-- `left_out` is passed over. The engine adds the digests of the layers that it made. For speed, the walk is in
-- host/plan/lua/keys.c.
local engine = require "trialbox.engine"
local trial = require "trialbox.plan.trial"

--- Each text, number or flag within a value has a digest of 64 bits, which also covers its place. A key is the sum of
--- those under its name. Sums are such digests with their names, packed one after another. So `..` adds them up.
---@alias trialbox.Sums string
local PACKED = "=i8s8"

local NONE = {}

--- Stands for the layers of a trial whose image or setup has failed.
local UNBUILT = { unbuilt = true }

local keys = {}

local function spell(value)
  return value == engine.null and "null" or ("%q"):format(value)
end

local function take_apart(node)
  return require("trialbox.plan.digest").parts(node)
end

---@type fun(name: string, value: any, place?: string): trialbox.Sums
local function walk(name, value, place)
  return engine.add_up(name, place or name, value, spell, take_apart)
end

---@type fun(value: table): trialbox.Sums
local function add_up(value)
  local sums = ""
  for name, member in next, value do
    if name ~= "sandboxes" then sums = sums .. walk(name, member) end
  end
  for name, sandbox in next, value.sandboxes or NONE do
    sums = sums .. walk(name == "main" and "" or "sandboxes." .. name, sandbox)
  end
  return sums
end

--- For each list in `plan.start_of`, the keys of the start that was last asked for.
local latest = setmetatable({}, { __mode = "k" })

local function keys_of_start(plan, starts, t, unbuilt)
  local start, known = starts[t], latest[starts]
  local contents = (unbuilt or not trial.is_built(plan, start)) and UNBUILT or plan.pinned[start.number].contents
  if known and known.start == start and known.contents == contents then return known.keys end
  local sums = add_up(trial.describe_start(start)) .. walk("", contents)
  for i, turn in ipairs(contents ~= UNBUILT and start.turns or NONE) do
    sums = sums .. walk("turns", plan.pinned[turn.start + 1].contents, "turns " .. i)
  end
  latest[starts] = { start = start, contents = contents, keys = sums }
  return sums
end

local by_arm_known = setmetatable({}, { __mode = "k" })

local function keys_of_arm(plan, arm)
  if not by_arm_known[arm] then
    local layers = plan.agent_layers[arm.number]
    by_arm_known[arm] = add_up(trial.describe_arm(arm)) .. (layers and walk("agent.files", layers) or "")
  end
  return by_arm_known[arm]
end

--- The keys of the plan's task `t` under each of some arms, once their layers are pinned.
---@param plan trialbox.Plan
---@param t integer
---@param arms trialbox.Arm[]
---@param unbuilt? boolean as they were while its image or setup could not be made
---@return trialbox.Sums[]
function keys.by_arm(plan, t, arms, unbuilt)
  local by_arm, of_task = {}, add_up(trial.describe_task(plan, t))
  for a, arm in ipairs(arms) do
    by_arm[a] = of_task .. keys_of_start(plan, plan.start_of[arm.given], t, unbuilt) .. keys_of_arm(plan, arm)
  end
  return by_arm
end

---@type fun(sums: trialbox.Sums): table<string, integer>
local function unpack_sums(sums)
  local by_name, at = {}, 1
  while at <= #sums do
    local digest, name, after = PACKED:unpack(sums, at)
    by_name[name], at = (by_name[name] or 0) + digest, after
  end
  return by_name
end

--- Those under one arm as a run records them, in a new table.
---@param plan trialbox.Plan
---@param t integer
---@param arm trialbox.Arm
---@param unbuilt? boolean
---@return table<string, string>
function keys.of(plan, t, arm, unbuilt)
  local spelled = {}
  for name, sum in next, unpack_sums(keys.by_arm(plan, t, { arm }, unbuilt)[1]) do
    spelled[name] = ("%016x"):format(sum)
  end
  return spelled
end

--- The reverse of that spelling.
---@param spelled table<string, any> what a run has recorded, which may be damaged
---@return trialbox.Sums
function keys.parse(spelled)
  local sums = {}
  for name, text in next, spelled do sums[#sums + 1] = PACKED:pack(tonumber(tostring(text), 16) or 0, name) end
  return table.concat(sums)
end

--- The digest of any checked value.
---@param value table
---@return string
function keys.digest_value(value)
  local lines = {}
  for name, sum in next, unpack_sums(walk("", value)) do lines[#lines + 1] = sum .. name end
  table.sort(lines)
  return engine.digest(table.concat(lines, "\0"))
end

--- Takes the Sums of some tasks under so many arms each. Returns all their digests, one after another; and for each
--- task the JSON that a run records. In that an arm has only the keys that differ from the arm's before it, and `false`
--- for one that it lacks.
keys.digest = engine.digest_trials

--- All keys of each arm, from that JSON.
---@param short any what a run has recorded, which may be damaged
---@return table<string, string>[]
function keys.expand(short)
  local by_arm = {}
  for a, changes in ipairs(type(short) == "table" and short or {}) do
    by_arm[a] = {}
    for name, digest in next, by_arm[a - 1] or {} do by_arm[a][name] = digest end
    for name, digest in next, type(changes) == "table" and changes or {} do by_arm[a][name] = digest or nil end
  end
  return by_arm
end

--- The names of the keys that differ, sorted.
---@param before table<string, string>
---@param now table<string, string>
---@return string[]
function keys.changed(before, now)
  local names = {}
  for name, digest in next, now do
    if before[name] ~= digest then names[#names + 1] = name end
  end
  for name in next, before do
    if not now[name] then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

return keys
