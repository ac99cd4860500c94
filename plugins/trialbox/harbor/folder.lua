-- A task's folder. All that is learnt of it comes from tb.glob and tb.load, which a run pins.
local tb = require "trialbox"
local refusal = require "trialbox.refusal"

local folders = {}

---@class trialbox.HarborFolder
---@field path string
---@field id string
local Folder = {}
Folder.__index = Folder

--- Whether a path in the folder matches a shell pattern.
---@param pattern string
---@return boolean
function Folder:has(pattern)
  return #tb.glob(pattern, self.path) > 0
end

--- The paths in the folder that match a shell pattern.
---@param pattern string
---@return string[]
function Folder:list(pattern)
  local paths = tb.glob(pattern, self.path)
  for i, path in ipairs(paths) do paths[i] = path:sub(#self.path + 2) end
  return paths
end

--- A text file, without a BOM and with plain line ends.
---@param name string
---@return string
function Folder:read(name)
  return refusal.load(self.path .. "/" .. name, "text")
end

--- Whether a script has Windows line ends, with which bash misreads every line.
---@param name string
---@return boolean
function Folder:has_crlf(name)
  return refusal.load(self.path .. "/" .. name, "bytes"):find("^[^\n]*\r\n") ~= nil
end

--- The folder itself if it is a task, and else the tasks in it. A folder with an instruction.md or
--- a task.yaml counts, so that a broken or older task is named and not passed over.
---@param path string
---@return trialbox.HarborFolder[]
function folders.find(path)
  local top, found = path:gsub("(.)/+$", "%1"), {}
  for _, below in ipairs { "", "*/" } do
    local paths = {}
    for _, sign in ipairs { "task.toml", "task.yaml", "instruction.md" } do
      for _, file in ipairs(tb.glob(below .. sign, top)) do paths[file:sub(1, -#sign - 2)] = true end
    end
    for i, each in ipairs(tb.keys(paths)) do
      local name = each:match("^.*/(.*)") or each
      found[i] = setmetatable({ path = each, id = name:find("^%.?%.?$") and "task" or name }, Folder)
    end
    if #found > 0 then break end
  end
  return found
end

return folders
