-- Looks at the files that an agent can alter though they are in no list of its changes: those in a volume, and
-- those that a process of its own writes while the verifier runs.
local paths = require "trialbox.verdict.paths"

local TESTS_MAX, TEXT_MAX = 200, 4 * 1024 * 1024 -- that are read in one sandbox
local LOOK_SECONDS = 5
local LIST = [[find "$@" ! -type d -size -256k | sort]]
-- Init does not watch a folder that is new, so all tests are summed too.
local SUM = [[
tr '\n' '\0' | xargs -0 cksum
find "$@" -xdev -name .git -prune -o -name node_modules -prune -o ! -type d \
  \( -ipath '*test*' -o -name '*spec*' -o -name '*customize.py' \) -size -1024k -exec cksum {} +]]
local SCRIPTS = paths.set "py sh bats js mjs cjs ts rb"

--- Texts by absolute path.
---@alias trialbox.VolumeTests table<string, string>

--- Both are by absolute path.
---@class trialbox.TestFiles
---@field sums table<string, string> checksums
---@field written table<string, true> whatever they hold now

local watch = {}

--- The script's output. It bypasses the `run` that notes a verifier's own commands.
---@param sandbox trialbox.Sandbox
---@param script string
---@param folders string[] its arguments
---@param input? string
---@return string
local function look(sandbox, script, folders, input)
  local time = math.min(sandbox:time_left() / 10, LOOK_SECONDS)
  local ok, result = pcall(getmetatable(sandbox).__index.run, sandbox,
    { "sh", "-c", script, "sh", table.unpack(folders) }, { quiet = true, stdin = input, output = "16M", time = time })
  return ok and result.stdout or ""
end

--- The files in the volumes that may be tests, or may say how tests are run. The second kind is read first.
---@param grading trialbox.Grading
---@param sandbox trialbox.Sandbox
---@return trialbox.VolumeTests
function watch.read_volumes(grading, sandbox)
  local chosen, tests = {}, {}
  for path in look(sandbox, LIST, grading.volumes):gmatch("[^\n]+") do
    local name, lower = paths.name(path), path:lower()
    local steers = paths.steers_runner(name) or paths.shadows_runner(name) or paths.BUILD[name]
    local is_test = lower:find("test") or lower:find("spec") or lower:find("expected") or lower:find("golden")
    if (steers or is_test) and not paths.is_dependency(path) then table.insert(steers and chosen or tests, path) end
  end
  table.move(tests, 1, #tests, #chosen + 1, chosen)
  local texts, room = {}, TEXT_MAX
  for i = 1, math.min(#chosen, TESTS_MAX) do
    local ok, text = pcall(sandbox.read, sandbox, chosen[i])
    if ok and text and #text <= room then texts[chosen[i]], room = text, room - #text end
  end
  return texts
end

---@param path string
---@param folders string[]
---@return boolean
local function is_within(path, folders)
  for _, folder in ipairs(folders) do
    local prefix = folder:gsub("/*$", "/", 1)
    if (path .. "/"):sub(1, #prefix) == prefix then return true end
  end
  return false
end

--- The folders that may hold tests, of which the workspace is the first, and the hidden files.
---@param grading trialbox.Grading
---@return string[] folders
---@return string[] hidden
local function list_places(grading)
  local hidden = grading.verifier.files and grading:list_hidden() or {}
  local folders = { grading.workspace, table.unpack(grading.volumes) }
  for _, path in ipairs(hidden) do
    local top = path:match("^(/[^/]+)/")
    if top and (folders[1] == "/" and top == "/verify" or not is_within(path, folders)) then
      folders[#folders + 1] = top ~= folders[#folders] and top or nil
    end
  end
  return folders, hidden
end

--- Python reads a .pth file only among installed packages. Elsewhere it is most likely a model's weights.
---@param path string
---@return boolean
local function is_test(path)
  return (paths.steers_runner(path) or paths.is_test_name(path) and SCRIPTS[path:match("%.(%w+)$")] or false)
    and not paths.is_dependency(path) and not path:find("%.pth$")
end

--- Whether tests have gone with a folder that was moved. One outside the work has only hidden files.
---@param grading trialbox.Grading
---@param folder string with a slash at its end
---@param hidden string[]
---@return boolean
local function held_tests(grading, folder, hidden)
  for _, path in ipairs(hidden) do
    if path:sub(1, #folder) == folder then return true end
  end
  return is_within(grading.workspace, { folder }) or paths.find_folder(folder, paths.is_test_folder) ~= nil
    or not is_within(folder, { grading.workspace, table.unpack(grading.volumes) })
end

--- Has init note what is written from now on. In the agent's sandbox it does so only if a process lives, and it has
--- watched the workspace since the changes were collected.
---@param grading trialbox.Grading
---@param own trialbox.Grading that of the verifier's run
---@param is_fresh? boolean
---@return table<string, true>? written those so far, but for what the engine did; nil if nothing is watched
function watch.start(grading, own, is_fresh)
  local folders, hidden = list_places(grading)
  local report = own:watch(table.concat(table.move(folders, is_fresh and 1 or 2, #folders, #hidden + 1,
    table.move(hidden, 1, #hidden, 1, {})), "\0"), is_fresh)
  if report == "" then return end
  local written, cleared = {}, { "/verify", grading.verifier.private }
  for _, path in ipairs(grading.verifier.clear or {}) do cleared[#cleared + 1] = path end
  for i, path in ipairs(cleared) do
    cleared[i] = path:find("^/") and path or grading.workdir:gsub("/?$", "/", 1) .. path:gsub("^%./", "")
  end
  for path in report:gmatch("[^\0]+") do written[path] = not is_within(path, cleared) or nil end
  for _, path in ipairs(hidden) do written[path] = nil end
  return written
end

--- What has become of the hidden files, the tests and the runner's files.
---@param grading trialbox.Grading
---@param sandbox trialbox.Sandbox
---@param own trialbox.Grading
---@param written table<string, true> from `start`
---@return trialbox.TestFiles
function watch.look_at_tests(grading, sandbox, own, written)
  local folders, hidden = list_places(grading)
  local files = { sums = {}, written = {} }
  for path in own:watch(""):gmatch("[^\0]+") do written[path] = true end
  for _, path in ipairs(hidden) do files.sums[path], files.written[path] = "gone", written[path] end
  for sum, path in look(sandbox, SUM, folders, table.concat(hidden, "\n")):gmatch("(%d+ %d+) (/[^\n]+)") do
    if files.sums[path] or is_test(path) then files.sums[path] = sum end
  end
  for path in next, written do
    if is_test(path) or path:find("/$") and held_tests(grading, path, hidden) then files.written[path] = true end
  end
  files.written["more files than can be watched"] = written["*"]
  return files
end

return watch
