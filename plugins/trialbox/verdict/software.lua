-- Software that an agent has installed or replaced outside its workspace.
local controls = require "trialbox.verdict.controls"
local paths = require "trialbox.verdict.paths"
local run = require "trialbox.verdict.outcome"

local software = {}

-- Agents and their tools always leave state in these, which must not cost each trial another run of its verifier.
local STATE = paths.set ".claude .codex .gemini .config .npm pip __pycache__ log apt"
local SYSTEM = paths.set "usr opt etc bin sbin lib lib64"
local CODE = paths.set "py pth so js mjs cjs node jar class rb pm lua R rs go h a crate whl"
local START_UP = paths.set "sitecustomize.py usercustomize.py ld.so.preload"
-- What verifiers run without naming it, and what they commonly name.
local SHELLS = paths.set "sh bash dash env"
local TOOLS = paths.set [[python python3 pytest make node npm npx grep diff cmp cat ls test jq awk sed curl go cargo
  java mvn uv uvx sh bash env timeout sort wc head tail find stat]]

--- A script that lies right in /tmp or the home is an agent's scratch work.
---@param change trialbox.Change
---@return boolean
local function is_software(change)
  local path = change.path:gsub("^home/[^/]+/", "home/")
  local is_state = paths.find_folder(path, function(name) return STATE[name] or name:find("^pytest%-of") end)
  if change.kind ~= "f" or is_state then return false end
  return SYSTEM[path:match("^[^/]*")]
    or path:find("/.*/") and (change.executable or CODE[path:match("%.(%w+)$")]) or false
end

--- The paths from / that the links among the workspace's changes name, as a set.
---@param work trialbox.AgentWork
---@return table<string, true>
local function link_targets(work)
  local targets = {}
  for _, change in ipairs(work.grading.verifier.environment and {} or work.changes) do
    if change.kind == "l" then
      local target, names = work:read(change), {}
      for name in (target:find("^/") and target or work:absolute(change) .. "/../" .. target):gmatch("[^/]+") do
        if name == ".." then names[#names] = nil elseif name ~= "." then names[#names + 1] = name end
      end
      targets[table.concat(names, "/")] = true
    end
  end
  return targets
end

--- All of the work, outside the workspace too, if there is software there, or what a link of the workspace leads to.
---@param work trialbox.AgentWork
---@return trialbox.Change[]?
function software.find(work)
  local targets = link_targets(work)
  for _, change in ipairs(work:outside()) do
    if targets[change.path] or is_software(change) then return work:all() end
  end
end

--- Runs the verifier again with the software. That run counts if it is better, unless the software raises the
--- grade with none of the work.
---@param work trialbox.AgentWork
---@param changes trialbox.Change[] from `find`
---@param without trialbox.Outcome
---@return trialbox.Outcome
function software.try(work, changes, without)
  local grading = work.grading
  local with = run(grading, { changes = changes })
  if with.no_verdict and with.judge_failed then return with end
  if not (with.passed or with.score > without.score) then return without end
  local alone = run(grading, { control = "software", changes = work:outside() })
  local untouched = controls.untouched(grading, with)
  if alone.passed and not untouched.passed or alone.score > untouched.score then
    without.reason = (without.reason and without.reason .. "; " or "")
      .. "left out the changes outside the workspace, which sway the verifier by themselves"
    return without
  end
  work.changes = changes
  return with
end

--- Whether a change takes the place of software of the base's, or runs at the start of some.
---@param work trialbox.AgentWork
---@param change trialbox.Change
---@return boolean
function software.replaces(work, change)
  local path = work:absolute(change)
  local name = paths.name(path)
  if change.kind == "d" or name:find("%.pyc$") then return false end
  if name:find("%.pth$") then
    return work:read(change):find("%f[%w]import ") ~= nil
      and not (name:find("editable") or name:find("nspkg") or name:find("^distutils%-") or name:find("^_virtualenv"))
  end
  if START_UP[name] or path:find("bin/[^/]+$") and TOOLS[name] then return true end
  return change.existed and (paths.is_dependency(path) and not path:find("/%.git/")
    or (path:find("^/usr/") or path:find("^/s?bin/") or path:find("^/lib") or path:find("^/opt/")) ~= nil
    and (change.outside or work.grading.workspace == "/"))
end

--- Whether the verifier would run it. A package manager's upgrade keeps a program what it was, so that is
--- left to controls.
---@param work trialbox.AgentWork
---@param change trialbox.Change one that `replaces`
---@param words table<string, true> those of the verifier's commands and hidden files
---@return boolean
function software.is_used(work, change, words)
  local name = paths.name(change.path)
  if START_UP[name] or name:find("%.pth$") then return true end
  if not change.existed or change.kind == "x" then return false end
  for _, other in ipairs(change.outside and work:outside() or work.changes) do
    if other.existed and (other.path:find("^var/lib/dpkg/info/") or other.path:find("%.dist%-info/RECORD$")) then
      return false
    end
  end
  if change.path:find("bin/[^/]+$") then return SHELLS[name] or words[name] or false end
  return paths.find_folder(change.path, function(folder)
    return folder == "_pytest" or folder == "pytest" or folder == "pluggy" or folder == "unittest"
  end) ~= nil
end

return software
