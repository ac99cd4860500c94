-- tb.harbor: finds task folders, and says which of them can't run. docs/harbor.md has the rules.
local tb = require "trialbox"
local folders = require "trialbox.harbor.folder"
local make_task = require "trialbox.harbor.task"

local OPTION_TYPES = { swap = "table", build = "boolean", public = "table", limits = "table",
  env = "table", secrets = "table", reward = "string", pass_score = "number", except = "table",
  skip_unsupported = "boolean" }
local NAMED_MAX = 5

local function read_options(given)
  local options = {}
  for key, value in pairs(tb.options("tb.harbor", given or {}, tb.keys(OPTION_TYPES))) do
    options[key] = (key == "public" or key == "except") and tb.join(value) or value
    if type(options[key]) ~= OPTION_TYPES[key] then
      tb.fail(("tb.harbor: `%s` must be a %s"):format(key, OPTION_TYPES[key]))
    end
  end
  options.public, options.env, options.secrets = options.public or { "*" }, options.env or {}, options.secrets or {}
  return options
end

---@return trialbox.HarborFolder[]
local function find_folders(paths, except)
  local found, excepted = {}, {}
  for _, id in ipairs(except) do excepted[id] = false end
  for _, path in ipairs(tb.join(paths)) do
    if type(path) ~= "string" or path == "" then tb.fail("tb.harbor takes a folder's path, or a list of them") end
    local within = folders.find(path)
    if #within == 0 then tb.fail(("tb.harbor: there is no task.toml in %s, or in a folder of it"):format(path)) end
    for _, folder in ipairs(within) do
      if excepted[folder.id] == nil then found[#found + 1] = folder else excepted[folder.id] = true end
    end
  end
  for _, id in ipairs(except) do
    if not excepted[id] then tb.fail(('tb.harbor: `except` names "%s", which is no task there'):format(id)) end
  end
  return found
end

---@param paths trialbox.Strings
---@param given? trialbox.HarborOptions
---@return trialbox.Task[]
return function(paths, given)
  local options = read_options(given)
  local found, tasks, refusals = find_folders(paths, options.except or {}), {}, {}
  for _, folder in ipairs(found) do
    local ok, result = pcall(make_task, folder, options) ---@type boolean, any
    if not ok and type(result) ~= "table" then error(result, 0) end
    table.insert(ok and tasks or refusals, ok and result or ("%s: %s"):format(folder.path, result.refusal))
  end
  if #refusals > 0 and (#tasks == 0 or not options.skip_unsupported) then
    tb.fail(("tb.harbor: %d of %d tasks can't run here%s\n  %s%s"):format(#refusals, #found,
      #tasks > 0 and "; `skip_unsupported = true` leaves them out" or "",
      table.concat(refusals, "\n  ", 1, math.min(#refusals, NAMED_MAX)), #refusals > NAMED_MAX and "\n  ..." or ""))
  end
  for _, refusal in ipairs(refusals) do print("left out " .. refusal) end
  return tasks
end
