-- A trial's keys: for each key of its value, a digest of what that holds. The trial's digest is that of
-- its keys, and a run records them, so that a change can be named and no value need be stored.
--
-- The whole value is walked, so a new key is covered without being listed. Only what the schema marks
-- `left_out` is passed over. The engine adds the digests of the layers that it made.
local engine = require "trialbox.engine"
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

--- Keys, as the sums of the digests that lie under each name. It may list further Sums, which count as added to it.
--- Trials share these tables, so none may be changed.
---@class trialbox.Sums
---@field [string] integer
---@field [integer] trialbox.Sums

--- Where a value lies within a trial's. It remembers what it has digested, as most trials have the same there.
---@class trialbox.Position
---@field name string the key that it adds to. Several positions may share one, as the items of a list do.
---@field place string as `name`, but with the places in lists
---@field label? string what it adds to the name of the position above
---@field below table<any, trialbox.Position>
---@field texts table<string, integer> the digests of the latest texts
---@field values table<string|boolean, integer> those of the latest such values
---@field tables table<table, trialbox.Sums|false> the latest; each has its sums once it has come twice
---@field count integer of all three
---@field lists_containers boolean the items of that list are known by their names

---@type fun(name: string, place: string, label?: string): trialbox.Position
local function new_position(name, place, label)
  return { name = name, place = place, label = label, below = {}, texts = {}, values = {}, tables = {}, count = 0,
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

---@type fun(at: trialbox.Position, memory: "texts"|"values"|"tables", key: any, known: any): any
local function remember(at, memory, key, known)
  if at.count == REMEMBERED_MAX then at.texts, at.values, at.tables, at.count = {}, {}, {}, 0 end
  at[memory][key], at.count = known, at.count + 1
  return known
end

local function add_text(sums, at, text)
  sums[at.name] = (sums[at.name] or 0) + (at.texts[text] or remember(at, "texts", text, digest_number(at.place, text)))
end

local function add_parts(sums, at, node)
  local parts, count = require("trialbox.plan.digest").parts(node), 0
  for _ in next, parts do count = count + 1 end
  for key, text in next, parts do
    add_text(sums, below(at, key, (at.name == "meta" and count > META_KEYS_MAX) and "" or key), text)
  end
end

--- Users know `repos`, `fixtures` and `setup`, and not the list of layers that holds them.
local function label_of(at, value, key)
  if math_type(key) then return at.lists_containers and value[key].name or "" end
  return key == "layers" and (at.name == "" or value.limits) and "" or key
end

local walk

local function add_members(sums, at, value)
  if type(value[1]) == "string" then return add_text(sums, at, #value .. "\0" .. table.concat(value, "\0")) end
  local left_out, empty = (getmetatable(value) or NONE).left_out or NONE, true
  local labelled = at.lists_containers and NONE or at.below -- those whose label is always the same
  for key, member in next, value do
    if not left_out[key] then
      walk(sums, key ~= "layers" and labelled[key] or below(at, key, label_of(at, value, key)), member)
      empty = false
    end
  end
  if empty and at.name ~= "" then add_text(sums, at, "{}") end
end

--- Most tables are shared with neighbouring trials. One that comes a second time has its sums kept.
local function add_table(sums, at, value)
  local own = at.tables[value]
  if own == nil then
    remember(at, "tables", value, false)
    return add_members(sums, at, value)
  end
  if not own then
    own = {}
    add_members(own, at, value)
    at.tables[value] = own
  end
  sums[#sums + 1] = own
end

function walk(sums, at, value)
  local digest = at.values[value]
  if not digest then
    local kind = type(value)
    if kind == "function" or at.name == "meta" then return add_parts(sums, at, value) end
    if kind == "table" then return add_table(sums, at, value) end
    local text = value == engine.null and "null" or ("%q"):format(value)
    if kind == "number" then return add_text(sums, at, text) end -- as a table's key, 1.0 would be 1
    digest = remember(at, "values", value, digest_number(at.place, text))
  end
  sums[at.name] = (sums[at.name] or 0) + digest
end

---@type table<string, trialbox.Position>
local tops = {}

local function add_top(sums, name, value)
  tops[name] = tops[name] or new_position(name, name)
  walk(sums, tops[name], value)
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
  latest[starts] = { start = start, contents = contents, keys = sums }
  return sums
end

local by_arm_known = setmetatable({}, { __mode = "k" })

local function keys_of_arm(plan, arm)
  if not by_arm_known[arm] then
    local sums = add_up(trial.describe_arm(arm))
    if plan.agent_layers[arm.number] then add_top(sums, "agent.files", plan.agent_layers[arm.number]) end
    by_arm_known[arm] = sums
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
    by_arm[a] = { of_task, keys_of_start(plan, plan.start_of[arm.given], t, unbuilt), keys_of_arm(plan, arm) }
  end
  return by_arm
end

--- Adds all that some Sums hold to one flat table.
---@type fun(flat: table<string, integer>, sums: trialbox.Sums): table<string, integer>
local function flatten(flat, sums)
  for name, sum in next, sums do
    if math_type(name) then flatten(flat, sum) else flat[name] = (flat[name] or 0) + sum end
  end
  return flat
end

--- Those under one arm as a run records them, in a new table.
---@param plan trialbox.Plan
---@param t integer
---@param arm trialbox.Arm
---@param unbuilt? boolean
---@return table<string, string>
function keys.of(plan, t, arm, unbuilt)
  local spelled = {}
  for name, sum in next, flatten({}, keys.by_arm(plan, t, { arm }, unbuilt)) do spelled[name] = ("%016x"):format(sum) end
  return spelled
end

--- The reverse of that spelling.
---@param spelled table<string, any> what a run has recorded, which may be damaged
---@return trialbox.Sums
function keys.parse(spelled)
  local sums = {}
  for name, text in next, spelled do sums[tostring(name)] = tonumber(tostring(text), 16) or 0 end
  return sums
end

--- The digest of any checked value.
---@param value table
---@return string
function keys.digest_value(value)
  local sums, lines = {}, {}
  add_top(sums, "", value)
  for name, sum in next, flatten({}, sums) do lines[#lines + 1] = sum .. name end
  table.sort(lines)
  return engine.digest(table.concat(lines, "\0"))
end

--- The digests of a task's trials, one after another; and their keys as the JSON that a run records. There each arm has
--- only those that differ from the arm's before it, and `false` for one that it lacks.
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
