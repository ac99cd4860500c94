-- Where a run's figures came from, and how two runs differ in that.
local json = require "trialbox.formats.lib.json"

local RECORDED = { "name", "file", "created", "trialbox", "repeats", "limits", "label", "pins" }

local provenance = {}

local function unless_null(value)
  if value ~= json.null then return value end
end

---@param run trialbox.Run
---@return trialbox.About
function provenance.of_run(run)
  local about = { finished = run.finished, total = run.total }
  for _, key in ipairs(RECORDED) do about[key] = unless_null(run.recorded(key)) end
  return json.pick(about, { "finished", "total", table.unpack(RECORDED) })
end

--- Whether two values are the same JSON, whatever the order of their keys.
---@type fun(a: any, b: any): boolean
local function same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then return json.encode(a) == json.encode(b) end
  if json.is_object(a) ~= json.is_object(b) then return false end
  for _, side in ipairs { a, b } do
    for key in pairs(side) do
      if not same(a[key], b[key]) then return false end
    end
  end
  return #a == #b
end

--- Calls `visit` with each setting that two runs should share.
---@type fun(run: trialbox.Run, visit: fun(name: string, value: any))
local function each_setting(run, visit)
  for _, group in ipairs { "pins", "limits" } do
    local members = json.object(run.recorded(group))
    for _, key in ipairs(json.keys(members)) do visit(group == "limits" and "limits." .. key or key, members[key]) end
  end
  for _, key in ipairs { "trialbox", "repeats" } do
    local value = run.recorded(key)
    if value ~= nil then visit(key, unless_null(value)) end
  end
end

---@param runs trialbox.Run[] two of them
---@param unshared_tasks integer[] for each run
---@return { name: string, a: any, b: any }[]
function provenance.differences(runs, unshared_tasks)
  local names, values, differences = {}, {}, json.list {}
  local function add(name, a, b)
    differences[#differences + 1] = json.pick({ name = name, a = a, b = b }, { "name", "a", "b" })
  end
  for i, run in ipairs(runs) do
    each_setting(run, function(name, value)
      if not values[name] then names[#names + 1], values[name] = name, {} end
      values[name][i] = { value = value } -- so that null is not taken for a missing setting
    end)
  end
  for _, name in ipairs(names) do
    local a, b = values[name][1], values[name][2]
    if not (a and b and same(a.value, b.value)) then add(name, a and a.value, b and b.value) end
  end
  if unshared_tasks[1] + unshared_tasks[2] > 0 then add("tasks that the other lacks", table.unpack(unshared_tasks)) end
  return differences
end

return provenance
