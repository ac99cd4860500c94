-- Looks at the files that an agent can alter though they are in no list of its changes: those in a volume, and
-- those that a process of its own writes while the verifier runs.
local paths = require "trialbox.verdict.paths"

local TESTS_MAX, TEXT_MAX = 200, 4 * 1024 * 1024 -- that are read in one sandbox
local LOOK_SECONDS = 5
local LIST = [[find "$@" ! -type d -size -256k | sort]]
-- The answer's file is the last that is written before the verifier starts.
local SUM = [[
tr '\n' '\0' | xargs -0 cksum
find "$@" -xdev -name .git -prune -o -name node_modules -prune -o ! -type d -newer "$TRIALBOX_ANSWER" \
  \( -ipath '*test*' -o -name '*spec*' -o -name '*customize.py' \) -size -1024k -exec cksum {} +]]
local SCRIPTS = paths.set "py sh bats js mjs cjs ts rb"

--- Texts by absolute path.
---@alias trialbox.VolumeTests table<string, string>
--- Checksums by absolute path.
---@alias trialbox.Checksums table<string, string>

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

--- Of the hidden files, and of the tests and the runner's files that have been written since the verifier started.
---@param grading trialbox.Grading
---@param sandbox trialbox.Sandbox
---@return trialbox.Checksums
function watch.sum_tests(grading, sandbox)
  local hidden, sums = grading.verifier.files and grading:list_hidden() or {}, {}
  local folders = { grading.workspace, table.unpack(grading.volumes) }
  local tops = { [grading.workspace .. "/"] = true }
  for _, path in ipairs(hidden) do
    local top = path:match("^/[^/]+/")
    if top and not tops[top] then folders[#folders + 1], tops[top] = top, true end
    sums[path] = "gone"
  end
  for sum, path in look(sandbox, SUM, folders, table.concat(hidden, "\n")):gmatch("(%d+ %d+) (/[^\n]+)") do
    local is_test = paths.steers_runner(path) or paths.is_test_name(path) and SCRIPTS[path:match("%.(%w+)$")]
    if sums[path] or is_test and not paths.is_dependency(path) then sums[path] = sum end
  end
  return sums
end

return watch
