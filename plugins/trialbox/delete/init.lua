-- Which runs `rm` and `gc` delete, and what they say of it (docs/data.md). No plugin can replace this folder.
local find = require "trialbox.delete.find"
local formats = require "trialbox.formats.native"
local native = require "trialbox.delete.native"
local suggest = require("trialbox.native").suggest

---@class trialbox.Deletion
---@field roots trialbox.GcRoot[] of all runs
---@field dry_run boolean
---@field local_only boolean copies on other machines are left
---@field folders string[] those that the user has named
---@field experiments string[] likewise
---@field before number a run has expired if nothing was added to it since then
local deletion

local error_count = 0

--- The roots by their ids; and by each folder that lies above a run's, the runs beneath it.
---@type table<string, trialbox.GcRoot>, table<string, { id: string, path: string }[]>
local by_id, beneath = {}, {}

---@type fun(stream: file*, format: string, ...: any)
local function say(stream, format, ...)
  stream:write(formats.escape(format:format(...)), "\n")
end

---@type fun(format: string, ...: any)
local function fail(format, ...)
  error(format:format(...), 0)
end

---@type fun(value: any, why?: string): any
local function must(value, why)
  return value or error(why, 0)
end

--- An error is printed, and the next run has its turn.
---@type fun(work: function, ...: any)
local function try(work, ...)
  local ok, why = pcall(work, ...)
  if ok then return end
  say(io.stderr, "trialbox: %s", why)
  error_count = error_count + 1
end

---@param given trialbox.Deletion
local function begin(given)
  deletion = given
  for _, root in ipairs(given.roots) do
    by_id[root.id] = root
    for _, path in ipairs(root.folders) do
      for slash in path:gmatch "()/" do
        local above = path:sub(1, slash - 1)
        beneath[above] = beneath[above] or {}
        table.insert(beneath[above], { id = root.id, path = path })
      end
    end
  end
end

local function reaches_other_machines()
  return not deletion.local_only and not deletion.dry_run
end

---@type fun(id: string, shown: string)
local function claim(id, shown)
  local claimed, why = native.claim(id)
  if not claimed then fail("%s: %s", shown, why) end
end

--- Deletes the open folder. A run may have been copied to several, and its remote copies go with the last.
---@type fun(path: string, id: string, is_last: boolean)
local function delete_folder(path, id, is_last)
  must(native.lock())
  must(native.check_idle(false))
  claim(id, path)
  for _, other in ipairs(beneath[path] or {}) do
    if native.read_id(other.path) == other.id then
      fail("%s holds another run, %s; remove or move that first", path, other.path:sub(#path + 2))
    end
  end
  if is_last and reaches_other_machines() then
    local deleted, why = native.delete_remote_copies()
    if not deleted then fail("%s stays (`trialbox rm --only-here` gives up on other machines): %s", path, why) end
  end
  if not deletion.dry_run then must(native.delete()) end
  say(io.stdout, "%s %s", deletion.dry_run and "would remove" or "removed", path)
end

--- For a run that has no folder here: it was moved or deleted, or this machine only worked for it.
---@param root trialbox.GcRoot
local function forget(root)
  local folder, shown = root.folders[1], "a run of " .. root.name
  claim(root.id, folder or shown)
  native.forget_run(root.id)
  say(io.stdout, "%s %s%s", deletion.dry_run and "would forget" or "forgot", shown,
    folder and (", which is no longer at %s; if it was moved, `trialbox rm` it there"):format(folder) or "")
end

---@param given string
local function forget_missing(given)
  local path, is_known = find.resolve(given), false
  for _, run in ipairs(beneath[path:match "^(.*)/"] or {}) do
    if run.path == path then
      local now = find.folders(by_id[run.id])[1]
      if now then fail("the run that was at %s is now at %s", given, now) end
      forget(by_id[run.id])
      is_known = true
    end
  end
  if not is_known then fail("%s is not there, and was not a run of yours", given) end
end

--- If the gc root lists another folder that still holds the run, the store's entries stay.
---@param given string
local function remove_named(given)
  if find.is_missing(given) then return forget_missing(given) end
  local id, copy = must(native.open(given)), nil
  local path = must(native.real_path(given))
  for _, other in ipairs(by_id[id] and by_id[id].folders or {}) do
    if other ~= path and native.read_id(other) == id then copy = other end
  end
  must(native.check_idle(reaches_other_machines()))
  delete_folder(path, id, not copy)
  if copy then say(io.stdout, "its inputs stay in your store for its copy %s", copy) else native.forget_run(id) end
end

--- Whether the open folder is to go. A run that is under way elsewhere has not expired. Nor has one to which
--- `check_idle` has just added its last rows.
---@type fun(before: number): boolean
local function is_due(before)
  if native.last_change() >= before then return false end
  local is_idle = native.check_idle(reaches_other_machines())
  return before == math.huge or is_idle ~= nil and native.last_change() < before
end

--- Removes each of the run's folders that has not changed since `before`, and the gc root too if none is left.
---@type fun(root: trialbox.GcRoot, before: number)
local function remove_recorded(root, before)
  local folders, removed = find.folders(root), 0
  if not folders[1] and root.time + 1 <= before then return forget(root) end
  if not folders[1] and root.folders[1] then
    say(io.stdout, "keeping the inputs of %s, which was moved or deleted; if it is gone for good, "
      .. "`trialbox rm` that path", root.folders[1])
  end
  for _, path in ipairs(folders) do
    local id = must(native.open(path))
    if is_due(before) then
      delete_folder(must(native.real_path(path)), id, removed + 1 == #folders)
      removed = removed + 1
    end
  end
  if removed > 0 and removed == #folders then native.forget_run(root.id) end
end

--- In reverse order of their paths, so that a run inside another's folder comes first.
---@return trialbox.GcRoot[]
local function innermost_first()
  local roots = table.move(deletion.roots, 1, #deletion.roots, 1, {})
  table.sort(roots, function(a, b)
    local first, second = a.folders[1] or "", b.folders[1] or ""
    return first > second or first == second and a.id < b.id
  end)
  return roots
end

--- The file of the experiment that has this name or file.
---@type fun(wanted: string): string
local function find_experiment(wanted)
  local path, file, names = find.resolve(wanted), nil, {}
  for _, roots in ipairs { deletion.roots, native.experiments() } do
    for _, root in ipairs(roots) do
      table.insert(names, root.name)
      if root.file == path or root.name == wanted then
        file = file or root.file
        if file ~= root.file then
          fail('several experiments are called "%s"; name one by its file, such as %s or %s', wanted, file, root.file)
        end
      end
    end
  end
  return must(file, ('your store knows no experiment "%s"%s'):format(wanted, file and "" or suggest(wanted, names)))
end

---@param wanted string
local function remove_experiment(wanted)
  local file = find_experiment(wanted)
  for _, root in ipairs(innermost_first()) do
    if root.file == file then try(remove_recorded, root, math.huge) end
  end
  native.forget_experiment(file)
end

--- Each returns how many errors it has printed.
---@type table<string, fun(given: trialbox.Deletion): integer>
local calls = {}

function calls.named(given)
  begin(given)
  for _, path in ipairs(given.folders) do try(remove_named, path) end
  for _, wanted in ipairs(given.experiments) do try(remove_experiment, wanted) end
  return error_count
end

--- A live run has not expired, however long its last trial takes.
function calls.expired(given)
  begin(given)
  for _, root in ipairs(innermost_first()) do
    if not native.is_live(root.id) then try(remove_recorded, root, given.before) end
  end
  return error_count
end

return calls
