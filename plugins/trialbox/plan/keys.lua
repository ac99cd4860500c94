-- A trial's keys: for each key of its value, a digest of what that holds. The trial's digest is that of
-- its keys, and a run records them, so that a change can be named and no value need be stored.
--
-- The whole value is walked, so a new key is covered without being listed. Only what the schema marks
-- `left_out` is passed over. The engine adds the digests of the layers that it made.
local engine = require "trialbox.engine"
local trial = require "trialbox.plan.trial"

local next, type, math_type = next, type, math.type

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

---@type fun(name: string, place: string, label?: string): trialbox.Position
local function new_position(name, place, label)
  return { name = name, place = place, label = label, below = {}, texts = {}, values = {}, count = 0 }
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

--- 64 bits of it.
---@type fun(at: trialbox.Position, text: string): integer
local function digest_at(at, text)
  return tonumber(engine.digest(at.place .. "\0" .. text):sub(1, 16), 16)
end

local function add_text(sums, at, text)
  sums[at.name] = (sums[at.name] or 0) + (at.texts[text] or remember(at, "texts", text, digest_at(at, text)))
end

local function add_value(sums, at, value)
  local digest = at.values[value]
    or remember(at, "values", value, digest_at(at, value == engine.null and "null" or ("%q"):format(value)))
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
        label = (name == "containers" or name:find("%.containers$")) and member.name or ""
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
  if math_type(value) == "float" then return add_text(sums, at, ("%q"):format(value)) end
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

--- The keys of the plan's task `t` under an arm, once their layers are pinned.
---@param plan trialbox.Plan
---@param t integer
---@param arm trialbox.Arm
---@param unbuilt? boolean as they were while its image or setup could not be made
---@return table<string, string>
function keys.of(plan, t, arm, unbuilt)
  local value, start = trial.describe(plan, t, arm)
  local sums = {}
  for name, sandbox in next, value.sandboxes do
    add_top(sums, name == "main" and "" or "sandboxes." .. name, sandbox)
  end
  value.sandboxes = nil
  for name, member in next, value do add_top(sums, name, member) end
  unbuilt = unbuilt or not trial.is_built(plan, start)
  add_top(sums, "", unbuilt and UNBUILT or plan.pinned[start.number].contents)
  for i, turn in ipairs(not unbuilt and start.turns or NONE) do
    walk(sums, new_position("turns", "turns " .. i), plan.pinned[turn.start + 1].contents)
  end
  if plan.agent_layers[arm.number] then add_top(sums, "agent.files", plan.agent_layers[arm.number]) end
  for name, sum in next, sums do
    if last_sums[name] ~= sum then last_sums[name], last_texts[name] = sum, ("%016x"):format(sum) end
    sums[name] = last_texts[name]
  end
  return sums
end

--- The digest of what `keys.of` or `keys.of_value` gave.
---@param given table<string, string|integer>
---@return string
function keys.digest(given)
  local lines = {}
  for name, digest in next, given do lines[#lines + 1] = digest .. name end
  table.sort(lines)
  return engine.digest(table.concat(lines, "\0"))
end

--- The keys of any checked value.
---@param value table
---@return table<string, integer>
function keys.of_value(value)
  local sums = {}
  add_top(sums, "", value)
  return sums
end

--- The keys of a task's arms as a run records them: each arm has only those that differ from the arm's
--- before it, and `false` for one that it lacks.
---@param by_arm table<string, string>[]
---@return table<string, string|false>[]
function keys.shorten(by_arm)
  ---@type table<string, string|false>[]
  local short = { by_arm[1] }
  for a = 2, #by_arm do
    local own, before = by_arm[a], by_arm[a - 1]
    short[a] = {}
    for name, digest in next, own do short[a][name] = before[name] ~= digest and digest or nil end
    for name in next, before do
      if not own[name] then short[a][name] = false end
    end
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
