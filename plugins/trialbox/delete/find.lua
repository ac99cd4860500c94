-- Finding a run's folders. Its gc root says where they were, but the user may have renamed or deleted them since.
local native = require "trialbox.delete.native"

local ENOENT, ENOTDIR = 2, 20

local find = {}

---@type fun(folder: string, name: string): string
local function join(folder, name)
  return folder:gsub("/$", "") .. "/" .. name
end

--- A path's folder, and its last name.
---@type fun(path: string): string, string
local function split(path)
  local parent, name = path:match "^(.*)/([^/]+)/*$"
  return parent == "" and "/" or parent or ".", name or path:match "[^/]*"
end

--- Resolves as much of a path as exists.
---@type fun(path: string): string
function find.resolve(path)
  local parent, name = split(path)
  return native.real_path(path) or parent == path and path or join(find.resolve(parent), name)
end

--- Whether nothing is there. That is not known of a path that may not be looked at.
---@type fun(path: string): boolean
function find.is_missing(path)
  local file <close>, _, code = io.open(path .. "/.")
  return not file and code == ENOENT
end

--- For each folder that has been listed, the runs in it by their ids.
---@type table<string, table<string, string>>
local listed = {}

--- Finds a run that was renamed.
---@type fun(missing: string, id: string): string?
local function find_beside(missing, id)
  local parent = split(missing)
  if not listed[parent] then
    listed[parent] = {}
    for _, name in ipairs(native.list(native.real_path(parent) or parent) or {}) do
      local its_id = native.read_id(join(parent, name))
      if its_id then listed[parent][its_id] = native.real_path(join(parent, name)) end
    end
  end
  local found = listed[parent][id]
  return found and native.read_id(found) == id and found or nil
end

--- The folders that hold the run now: those that its root lists, or else one beside them. A folder that can't be read
--- is an error, since it may hold the run.
---@type fun(root: trialbox.GcRoot): string[]
function find.folders(root)
  local folders = {}
  for _, path in ipairs(root.folders) do
    local file <close>, why, code = io.open(join(path, "run.json"))
    if not file and code ~= ENOENT and code ~= ENOTDIR then error(path .. assert(why):match ".*(: .*)", 0) end
    if native.read_id(path) == root.id then table.insert(folders, path) end
  end
  for _, path in ipairs(root.folders) do folders[1] = folders[1] or find_beside(path, root.id) end
  return folders
end

return find
