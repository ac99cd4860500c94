-- The words for what differs between a plan and the run that it was opened from. host/run/drift.c finds that.
local drift = {}

-- As HeldPins in host/run/reopen.h. A plan that is held to one kind of pins is held to the earlier kinds too.
local MACHINE, PLUGINS, ALL = 0, 1, 2

--- The first entry that a pin's name starts with counts, and what follows that prefix goes into the words. A pin
--- with no words is only recorded, or is compared in another way.
---@type { [1]: string, words?: string, held?: integer }[]
local KINDS = {
  { "kernel" }, { "policy" }, { "location" }, { "start" }, { "plan" }, { "failed:" },
  { "system", words = "the server's own software, which is the `system` base, has changed%s", held = MACHINE },
  { "shared:", words = "the shared folder %s has changed", held = MACHINE },
  -- All that these two do shows in the trials' digests.
  { "plugin:trialbox/schema.lua" }, { "plugin:trialbox/plan/" },
  -- A part of the engine, which is pinned only if the tasks were proved first.
  { "plugin:trialbox/verdict/" },
  { "plugin:", words = "the built-in plugin %s has changed", held = PLUGINS },
  { "provider:", words = "providers.%s has changed", held = PLUGINS },
  { "limit:", words = "the %s limit has changed", held = ALL },
  { "source:", words = "%s has changed, and the run's copy of it is lost", held = ALL },
}

--- Any other pin is an input's. A fixture's is named "fixture:PATH at PLACE #DIGEST".
---@type fun(name: string, held: integer): string?
local function describe_pin(name, held)
  for _, kind in ipairs(KINDS) do
    if name:sub(1, #kind[1]) == kind[1] then
      return kind.words and kind.held <= held and kind.words:format(name:sub(#kind[1] + 1)) or nil
    end
  end
  local shown = name:gsub(" #.*", ""):gsub(":", " ", 1)
  return held == ALL and shown .. " has changed, and your store no longer has the old one" or nil
end

--- A line for each of these pins that the plan is held to.
---@param _ trialbox.Plan
---@param given { held: integer, pins: { name: string, was: string, is: string }[] }
---@return string[]
function drift.describe_pins(_, given)
  local lines = {}
  for _, pin in ipairs(given.pins) do
    local words = describe_pin(pin.name, given.held)
    local shown = #pin.is == 64 and not pin.is:find "%X" and 12 or 80
    lines[#lines + 1] = words and ("%s (was %s, is %s)"):format(words, pin.was:sub(1, shown), pin.is:sub(1, shown))
  end
  return lines
end

--- A line for each key that has changed, which names the first of its tasks.
---@param _ trialbox.Plan
---@param tasks { id: string, keys: string[] }[]
---@return string[]
function drift.describe_keys(_, tasks)
  local lines, first, count = {}, {}, {}
  for _, task in ipairs(tasks) do
    for _, key in ipairs(task.keys) do
      if not first[key] then table.insert(lines, key) end
      first[key], count[key] = first[key] or task.id, (count[key] or 0) + 1
    end
  end
  table.sort(lines)
  for i, key in ipairs(lines) do
    local more = count[key] > 1 and (" and %d more"):format(count[key] - 1) or ""
    lines[i] = ('%s has changed in the task "%s"%s'):format(key, first[key], more)
  end
  return lines
end

return drift
