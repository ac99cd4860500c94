-- An agent's changes, and those of them that the task lets its verifier have.
local split = require("trialbox.verdict.paths").split

local IGNORED_SHOWN = 20

---@class trialbox.AgentWork
---@field grading trialbox.Grading
---@field changes trialbox.Change[] to the workspace or to its inputs, that reach the verifier
---@field ignored string[] some of those that don't
---@field ignored_reasons string[] for each of those, why
---@field private folders table<string, table<string, true>>
---@field package others? trialbox.Change[]
---@field private hidden_files? { paths: table<string, true>, text: string }
local Work = {}
Work.__index = Work

---@param grading trialbox.Grading
---@param outside boolean
---@return trialbox.Change[]
local function list(grading, outside)
  local changes = {}
  for _, change in ipairs(grading:list_changes(outside and "outside" or "workspace")) do
    change.outside = outside
    if not change.of_start then changes[#changes + 1] = change end
  end
  return changes
end

--- For a verifier with its own environment, the work is what differs from the start in its inputs.
---@param work trialbox.AgentWork
local function read_inputs(work)
  local prefix = work.grading.workspace:sub(2):gsub(".$", "%0/")
  work.others = {}
  for _, input in ipairs(work.grading:list_changes("inputs")) do
    input.outside = input.path:sub(1, #prefix) ~= prefix
    input.path = input.outside and input.path or input.path:sub(#prefix + 1)
    if not input.ignored then work.changes[#work.changes + 1] = input end
    if not input.outside and (input.ignored or input.existed or input.kind == "x") then
      local folder, name = split(input.path)
      work:start_folder(folder)[name] = true
    end
  end
end

--- The names in a folder of the untouched workspace, as a set.
---@param folder string
---@return table<string, true>
function Work:start_folder(folder)
  if not self.folders[folder] then
    local names = {}
    local listed = self.grading.verifier.environment and {} or self.grading:list_start(folder == "" and "." or folder)
    for _, name in ipairs(listed) do names[name] = true end
    self.folders[folder] = names
  end
  return self.folders[folder]
end

---@param change trialbox.Change
---@return boolean
function Work:existed(change)
  if change.existed or change.kind == "x" or change.outside then return change.existed or change.kind == "x" end
  local folder, name = split(change.path)
  return self:start_folder(folder)[name] or false
end

---@param change trialbox.Change
---@return string
function Work:absolute(change)
  local workspace = self.grading.workspace
  return ((change.outside or workspace == "/") and "" or workspace) .. "/" .. change.path
end

---@param change trialbox.Change
---@return string new, string old
function Work:read(change)
  local set = self.grading.verifier.environment and "inputs" or change.outside and "outside" or "workspace"
  return self.grading:read_change(change.number, set)
end

--- The verifier's hidden files: a set of their absolute paths, and the text of the first ones.
---@return table<string, true>, string
function Work:hidden()
  if not self.hidden_files then
    local paths, text = {}, ""
    if self.grading.verifier.files then paths, text = self.grading:list_hidden() end
    self.hidden_files = { paths = {}, text = text }
    for _, path in ipairs(paths) do self.hidden_files.paths[path] = true end
  end
  return self.hidden_files.paths, self.hidden_files.text
end

--- The verifier's own commands and hidden files.
---@param outcome trialbox.Outcome one of its runs
---@return string
function Work:verifier_text(outcome)
  -- The pytest grader's command is a program of ours.
  local is_pytest = outcome.tests and outcome.tests.runner == "pytest"
  return (is_pytest and "python3" or outcome.commands) .. "\n" .. select(2, self:hidden())
end

--- The words of that text, as a set.
---@param outcome trialbox.Outcome
---@return table<string, true>
function Work:verifier_words(outcome)
  local words = {}
  for word in self:verifier_text(outcome):gmatch("[%w_.+-]+") do words[word] = true end
  return words
end

--- The changes outside the workspace, less those that would lie over or beside hidden files.
---@return trialbox.Change[]
function Work:outside()
  if self.others then return self.others end
  local changes, closed = list(self.grading, true), { ["/verify"] = true }
  for path in next, #changes > 0 and self:hidden() or {} do closed[path], closed[path:match("^(.*)/")] = true, true end
  self.others = {}
  for _, change in ipairs(changes) do
    local path = "/" .. change.path
    if not (closed[path] or closed[path:match("^(.*)/")] or path:find("^/verify/")) then
      self.others[#self.others + 1] = change
    end
  end
  return self.others
end

--- The changes in the workspace, and those outside it.
---@return trialbox.Change[]
function Work:all()
  local outside = self:outside()
  return table.move(outside, 1, #outside, #self.changes + 1, table.move(self.changes, 1, #self.changes, 1, {}))
end

--- Keeps from the verifier each change for which the function gives a reason.
---@param find_reason fun(change: trialbox.Change): string|false|nil
function Work:hold_back(find_reason)
  local kept = {}
  for _, change in ipairs(self.changes) do
    local reason = find_reason(change)
    if not reason then
      kept[#kept + 1] = change
    elseif change.kind ~= "d" and #self.ignored < IGNORED_SHOWN
      and not self.grading:matches({ ".git", "__pycache__", ".pytest_cache" }, change.path) then
      self.ignored[#self.ignored + 1] = change.path
      self.ignored_reasons[#self.ignored] = reason
    end
  end
  self.changes = kept
end

---@param grading trialbox.Grading
---@return trialbox.AgentWork
return function(grading)
  local work = setmetatable({ grading = grading, changes = {}, ignored = {}, ignored_reasons = {}, folders = {} }, Work)
  local verifier = grading.verifier
  if verifier.environment then read_inputs(work) else work.changes = list(grading, false) end
  grading.trial.ignored_changes = work.ignored
  if verifier.diff_only then
    work.others = {}
    work:hold_back(function(change)
      return (change.ignored or grading:matches({ ".git" }, change.path))
        and "git ignores it, and the verifier gets only the diff"
    end)
  end
  if verifier.changes or verifier.protect or verifier.restore then
    work:hold_back(function(change)
      local path = change.path
      return not change.outside
        and (verifier.changes and not grading:matches(verifier.changes, path) and "it is not in `verify.changes`"
          or grading:matches(verifier.protect, path) and "it is in `verify.protect`"
          or grading:matches(verifier.restore, path) and work:existed(change) and "it is in `verify.restore`")
    end)
  end
  return work
end
