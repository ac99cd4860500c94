-- Finds the format that `--format` names, and calls it.
local native = require "trialbox.native"

local PREFIX = "trialbox.formats."

--- The names of the files in each plugin folder's trialbox/formats/, sorted.
---@return string[]
local function list_names()
  local names, seen = {}, { [""] = true, lib = true }
  for _, name in ipairs(native.modules "trialbox/formats") do
    if not seen[name] then names[#names + 1], seen[name] = name, true end
  end
  table.sort(names)
  return names
end

---@param command string
---@param name string
local function refuse(command, name)
  local known = {}
  for _, other in ipairs(list_names()) do
    local loaded, format = pcall(require, PREFIX .. other)
    if loaded and type(format) == "table" and format[command] then known[#known + 1] = other end
  end
  error(('--format: "%s" is not one of %s'):format(name, table.concat(known, ", ")), 0)
end

--- An error from within a built-in module gets the line of the user's file that led there.
---@param problem any
---@return string
local function add_location(problem)
  local message = type(problem) == "string" and problem or "a format raised a " .. type(problem) .. " as its error"
  for level = 2, 1000 do
    local frame = debug.getinfo(level, "Sl")
    if not frame then break end
    if frame.source:sub(1, 1) == "@" then
      local located = message:find(frame.short_src .. ":", 1, true)
      return located and message or ("%s:%d: %s"):format(frame.short_src, frame.currentline, message)
    end
  end
  return message
end

---@param label string
---@return integer
local function find_arm(label)
  local known = {}
  for i, arm in ipairs(require(PREFIX .. "lib.dataset").read().arms) do
    if arm.label == label then return i end
    known[i] = '"' .. arm.label .. '"'
  end
  error(('--baseline: "%s" is not one of %s'):format(label, table.concat(known, ", ")), 0)
end

--- Adds the functions of a run that are written in Lua. Each loads its module only when it is called.
---@param runs trialbox.Run[]
---@param baseline integer
local function complete_runs(runs, baseline)
  for _, run in ipairs(runs) do
    function run.summary() return require(PREFIX .. "lib.summary").make(runs, baseline) end
    function run.about() return require(PREFIX .. "lib.provenance").of_run(run) end
    function run.arms()
      local labels = {}
      for i, arm in ipairs(require(PREFIX .. "lib.dataset").read().arms) do labels[i] = arm.label end
      return labels
    end
  end
end

---@param command string
---@param name string
---@param baseline? string an arm's label
---@param ... trialbox.Run
local function call_format(command, name, baseline, ...)
  complete_runs({ ... }, baseline and find_arm(baseline) or 1)
  local load = name:find "^[%w_-]+$" and package.searchers[2](PREFIX .. name)
  if type(load) ~= "function" then return refuse(command, name) end
  local format = load(PREFIX .. name)
  if type(format) ~= "table" then
    error(debug.getinfo(load, "S").short_src .. ": a format returns a table such as { report = function(run) end }", 0)
  end
  if not format[command] then refuse(command, name) end
  if type(format[command]) ~= "function" then
    error(("%s: %s must be a function"):format(debug.getinfo(load, "S").short_src, command), 0)
  end
  format[command](...)
end

return {
  print = function(...)
    collectgarbage "generational" -- what a format makes for a row is garbage by the next
    local ok, problem = xpcall(call_format, add_location, ...)
    if not ok then error(tostring(problem):gsub("\0", "\xc0\x80"), 0) end -- the host would end it at a NUL
  end,
}
