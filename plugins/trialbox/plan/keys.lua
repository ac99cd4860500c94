-- A trial's keys: for each key of its value, a digest of what that holds. The trial's digest is that of
-- its keys, and a run records them, so that a change can be named and no value need be stored.
--
-- The whole value is walked, so a new key is covered without being listed. Only what the schema marks
-- `left_out` is passed over. The engine adds the digests of the layers that it made.
local engine = require "trialbox.engine"
local kinds = require "trialbox.plan.kinds"
local trial = require "trialbox.plan.trial"

local next, type, math_type, digest_number = next, type, math.type, engine.digest_number

--- A `meta` with more keys than this is recorded as one.
local META_KEYS_MAX = 32

--- How many values a position remembers, before it starts afresh.
local REMEMBERED_MAX = 256

local NONE = {}

--- Stands for the layers of a trial whose image or setup has failed.
local UNBUILT = { unbuilt = true }

local keys = {}

--- Where a value lies within a trial's. It remembers what it has digested, as most trials have the same there.
---@class trialbox.Position
---@field name string the key that it adds to. Several positions may share one, as the items of a list do.
---@field place string as `name`, but with the places in lists
---@field label? string what it adds to the name of the position above
---@field below table<any, trialbox.Position>
---@field texts table<string, integer> the digests of the latest texts
---@field values table<any, any> those of the latest values; for a table, its sums once it has come twice
---@field count integer of both
---@field lists_containers boolean the items of that list are known by their names

---@type fun(name: string, place: string, label?: string): trialbox.Position
local function new_position(name, place, label)
  return { name = name, place = place, label = label, below = {}, texts = {}, values = {}, count = 0,
    lists_containers = ("." .. name):sub(-11) == ".containers" }
end

---@type fun(at: trialbox.Position, key: any, label: string): trialbox.Position
local function below(at, key, label)
  local position = at.below[key]
  if not position or position.label ~= label then
    local name = (at.name == "" or label == "") and at.name .. label or at.name .. "." .. label
    position = new_position(name, at.place .. "\0" .. key, label)
    at.below[key] = position
  end
  return position
end

---@type fun(at: trialbox.Position, memory: "texts"|"values", key: any, known: any): any
local function remember(at, memory, key, known)
  if at.count == REMEMBERED_MAX then at.texts, at.values, at.count = {}, {}, 0 end
  at[memory][key], at.count = known, at.count + 1
  return known
end

local function add_text(sums, at, text)
  sums[at.name] = (sums[at.name] or 0) + (at.texts[text] or remember(at, "texts", text, digest_number(at.place, text)))
end

local function add_value(sums, at, value)
  local digest = at.values[value]
    or remember(at, "values", value, digest_number(at.place, value == engine.null and "null" or ("%q"):format(value)))
  sums[at.name] = (sums[at.name] or 0) + digest
end

local function add_parts(sums, at, node)
  local parts, count = require("trialbox.plan.digest").parts(node), 0
  for _ in next, parts do count = count + 1 end
  for key, text in next, parts do
    add_text(sums, below(at, key, (at.name == "meta" and count > META_KEYS_MAX) and "" or key), text)
  end
end

local walk

local function add_members(sums, at, value)
  local name = at.name
  if type(value[1]) == "string" then return add_text(sums, at, #value .. "\0" .. table.concat(value, "\0")) end
  local left_out, empty = (getmetatable(value) or NONE).left_out or NONE, true
  for key, member in next, value do
    if not left_out[key] then
      local label = key
      if math_type(key) then
        label = at.lists_containers and member.name or ""
      elseif key == "layers" and (name == "" or value.limits) then
        label = "" -- users know `repos`, `fixtures` and `setup`, and not the list of layers that holds them
      end
      walk(sums, below(at, key, label), member)
      empty = false
    end
  end
  if empty and name ~= "" then add_text(sums, at, "{}") end
end

function walk(sums, at, value)
  local kind = type(value)
  if kind == "function" or at.name == "meta" then return add_parts(sums, at, value) end
  -- As a table's key, 1.0 would be 1.
  if kind == "number" and math_type(value) == "float" then return add_text(sums, at, ("%q"):format(value)) end
  if kind ~= "table" then return add_value(sums, at, value) end
  -- Most tables are shared with neighbouring trials. One that comes a second time has its sums kept.
  local own = at.values[value]
  if not own then
    remember(at, "values", value, NONE)
    return add_members(sums, at, value)
  end
  if own == NONE then
    own = {}
    add_members(own, at, value)
    at.values[value] = own
  end
  for key, sum in next, own do sums[key] = (sums[key] or 0) + sum end
end

---@type table<string, trialbox.Position>
local tops = {}

local function add_top(sums, name, value)
  tops[name] = tops[name] or new_position(name, name)
  walk(sums, tops[name], value)
end

--- Most keys are as in the trial before, and need not be spelled again.
local last_sums, last_texts = {}, {}

local function spell(sums)
  for name, sum in next, sums do
    if last_sums[name] ~= sum then last_sums[name], last_texts[name] = sum, ("%016x"):format(sum) end
    sums[name] = last_texts[name]
  end
  return sums
end

local function add_up(value)
  local sums = {}
  for name, member in next, value do
    if name ~= "sandboxes" then add_top(sums, name, member) end
  end
  for name, sandbox in next, value.sandboxes or NONE do
    add_top(sums, name == "main" and "" or "sandboxes." .. name, sandbox)
  end
  return sums
end

--- For each list in `plan.start_of`, the keys of the start that was last asked for.
local latest = setmetatable({}, { __mode = "k" })

local function keys_of_start(plan, starts, t, unbuilt)
  local start, known = starts[t], latest[starts]
  local contents = (unbuilt or not trial.is_built(plan, start)) and UNBUILT or plan.pinned[start.number].contents
  if known and known.start == start and known.contents == contents then return known.keys end
  local sums = add_up(trial.describe_start(start))
  add_top(sums, "", contents)
  for i, turn in ipairs(contents ~= UNBUILT and start.turns or NONE) do
    walk(sums, new_position("turns", "turns " .. i), plan.pinned[turn.start + 1].contents)
  end
  latest[starts] = { start = start, contents = contents, keys = spell(sums) }
  return sums
end

local by_arm_known = setmetatable({}, { __mode = "k" })

local function keys_of_arm(plan, arm)
  if not by_arm_known[arm] then
    local sums = add_up(trial.describe_arm(arm))
    if plan.agent_layers[arm.number] then add_top(sums, "agent.files", plan.agent_layers[arm.number]) end
    by_arm_known[arm] = spell(sums)
  end
  return by_arm_known[arm]
end

--- A trial's keys, in tables that have no name in common. Trials share these tables, so none may be changed.
---@alias trialbox.KeyParts table<string, string>[]

--- The keys of the plan's task `t` under each of some arms, once their layers are pinned.
---@param plan trialbox.Plan
---@param t integer
---@param arms trialbox.Arm[]
---@param unbuilt? boolean as they were while its image or setup could not be made
---@return trialbox.KeyParts[]
function keys.by_arm(plan, t, arms, unbuilt)
  local by_arm, of_task = {}, spell(add_up(trial.describe_task(plan, t)))
  for a, arm in ipairs(arms) do
    by_arm[a] = { of_task, keys_of_start(plan, plan.start_of[arm.given], t, unbuilt), keys_of_arm(plan, arm) }
  end
  return by_arm
end

--- Those under one arm, in a new table.
---@param plan trialbox.Plan
---@param t integer
---@param arm trialbox.Arm
---@param unbuilt? boolean
---@return table<string, string>
function keys.of(plan, t, arm, unbuilt)
  return kinds.combine(keys.by_arm(plan, t, { arm }, unbuilt)[1])
end

--- The keys of any checked value.
---@param value table
---@return table<string, integer>
function keys.of_value(value)
  local sums = {}
  add_top(sums, "", value)
  return sums
end

local function add_changes(changes, before, now)
  if before == now then return end
  for name, digest in next, now do
    if before[name] ~= digest then changes[name] = digest end
  end
  for name in next, before do
    if not now[name] then changes[name] = changes[name] or false end
  end
end

--- The keys of a task's arms as a run records them: each arm has only those that differ from the arm's
--- before it, and `false` for one that it lacks.
---@param by_arm trialbox.KeyParts[]
---@return table<string, string|false>[]
function keys.shorten(by_arm)
  local short = { kinds.combine(by_arm[1]) }
  for a = 2, #by_arm do
    short[a] = {}
    for i, part in ipairs(by_arm[a]) do add_changes(short[a], by_arm[a - 1][i], part) end
  end
  return short
end

--- The reverse of `shorten`.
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
  local changes, names = {}, {}
  add_changes(changes, before, now)
  for name in next, changes do names[#names + 1] = name end
  table.sort(names)
  return names
end

return keys
