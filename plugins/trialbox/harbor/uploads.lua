-- A folder that Harbor copies into a container, a task's tests or its solution, as fixtures.
local tb = require "trialbox"

local RULES = ".harborignore"
local DEPTH_MAX = 16

---@class trialbox.HarborIgnoreRule
---@field names string[] for each part of a path, a Lua pattern or "**"
---@field keeps boolean
---@field only_folders boolean

local WILDCARDS = { ["*"] = ".*", ["?"] = "." }

--- A shell pattern for one name, as Lua's.
---@param name string
---@return string
local function to_pattern(name)
  local parts, at = {}, 1
  while at <= #name do
    local negated, set, after = name:match("^%[([!^]?)([^%]]+)%]()", at)
    local escape, character = name:match("^(\\?)(.)", at)
    parts[#parts + 1] = set and (negated == "" and "[" or "[^") .. set:gsub("[%%^]", "%%%0") .. "]"
      or escape == "" and WILDCARDS[character] or character:gsub("%p", "%%%0")
    at = after or at + #escape + 1
  end
  return "^" .. table.concat(parts) .. "$"
end

--- Adds the rules of a file that is written like a .gitignore. `above` has the names on the way to its folder.
---@type fun(rules: trialbox.HarborIgnoreRule[], text: string, above: string[]): trialbox.HarborIgnoreRule[]
local function with_rules(rules, text, above)
  rules = tb.join(rules)
  for line in text:gmatch("[^\n]+") do
    local sign, path, slash = line:match("^(!?)(.-)(/?) *$")
    local names = {}
    for i in ipairs(above) do names[i] = "" end
    names[#names + 1] = not path:find("/") and "**" or nil
    for name in path:gsub("/%*%*$", "/**/*"):gmatch("[^/]+") do
      names[#names + 1] = name == "**" and name or to_pattern(name)
    end
    rules[#rules + 1] = path ~= "" and not line:find("^#")
      and { names = names, keeps = sign == "!", only_folders = slash == "/" } or nil
  end
  return rules
end

---@type fun(patterns: string[], names: string[], i: integer, j: integer): boolean
local function matches(patterns, names, i, j)
  if not (patterns[i] and names[j]) then return patterns[i] == names[j] end
  if patterns[i] == "**" then return matches(patterns, names, i + 1, j) or matches(patterns, names, i, j + 1) end
  return names[j]:find(patterns[i]) ~= nil and matches(patterns, names, i + 1, j + 1)
end

---@type fun(path: string): string
local function literal(path)
  return (path:gsub("[*?[\\]", "\\%0"))
end

--- Adds to `ignored` a pattern for each path in a folder that the rules leave out. The last rule that matches counts.
---@type fun(folder: trialbox.HarborFolder, top: string, above: string[], rules: table[], ignored: string[])
local function list_ignored(folder, top, above, rules, ignored)
  local here = table.concat(tb.join(top, above), "/")
  local file = here .. "/" .. RULES
  if folder:has(literal(file)) then rules = with_rules(rules, folder:read(file), above) end
  for _, path in ipairs(tb.join(folder:list(literal(here) .. "/*"), folder:list(literal(here) .. "/.[!.]*"))) do
    local names, keeps = tb.join(above, path:match("[^/]*$")), true
    local is_folder = folder:has(literal(path) .. "/.")
    for _, rule in ipairs(rules) do
      if (is_folder or not rule.only_folders) and matches(rule.names, names, 1, 1) then keeps = rule.keeps end
    end
    if not keeps then
      ignored[#ignored + 1] = "/" .. literal(table.concat(names, "/"))
    elseif is_folder and #names < DEPTH_MAX then
      list_ignored(folder, top, names, rules, ignored)
    end
  end
end

---@type fun(folder: trialbox.HarborFolder, top: string): boolean
local function has_rules(folder, top)
  for depth = 0, DEPTH_MAX do
    local level = top .. ("/*"):rep(depth)
    if depth > 0 and not folder:has(level .. "/.") then break end
    if folder:has(level .. "/" .. RULES) then return true end
  end
  return false
end

--- As in Harbor, only the script is made executable. Tests may copy the other files, and look at their modes.
---@param folder trialbox.HarborFolder
---@param name string the folder within it
---@param script string the name of the script, if that folder has it
---@param at string
---@return trialbox.Fixture[]
return function(folder, name, script, at)
  local path, has_script = folder.path .. "/" .. name, folder:has(name .. "/" .. script)
  -- Only the pins of format 1 know of a script and not of its folder. They have the folder in this form alone.
  if not folder:has(name) then return has_script and { { path = path, at = at, executable = true } } or {} end
  local fixtures = { { path = path, at = at, keep_history = true } }
  if has_rules(folder, name) then
    fixtures[1].exclude = { RULES }
    list_ignored(folder, name, {}, {}, fixtures[1].exclude)
  end
  fixtures[2] = has_script and { path = path .. "/" .. script, at = at .. "/" .. script, executable = true } or nil
  return fixtures
end
