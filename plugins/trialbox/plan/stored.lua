-- What the sandbox of `exec --trial` lacks, of the state that the trial really had. docs/debugging.md has the list.

local PATHS_SHOWN = 10
local MASK = "********" -- of the shortest secret
local PIECE = 256 * 1024

---@class trialbox.StoredTrial
---@field view "start"|"end"|"verifier"
---@field row? table
---@field environment table
---@field verifier? table
---@field turn? string the id of the turn that is opened
---@field workspace string
---@field root boolean the sandbox has more than one user
---@field masked boolean a secret was masked in its changes, inputs or answer
---@field answer string
---@field grading trialbox.Grading

---@alias trialbox.Tell fun(format: string, ...: any)

local stored = {}

---@param words string[]
---@param prefix? string
---@return string
local function listed(words, prefix)
  local shown = {}
  for i = 1, math.min(#words, PATHS_SHOWN) do shown[i] = (prefix or "") .. words[i]:gsub("\n", "\\n") end
  return table.concat(shown, ", ") .. (#words > #shown and (" and %d more"):format(#words - #shown) or "")
end

---@param items? table[]
---@param key string
---@return string[]
local function pluck(items, key)
  local values = {}
  for _, item in ipairs(items or {}) do values[#values + 1] = item[key] end
  return values
end

---@param row table
---@param limit string
---@return boolean
local function has_hit(row, limit)
  for _, name in ipairs(row.limits_hit or {}) do
    if name == limit then return true end
  end
  return false
end

---@type fun(grading: trialbox.Grading, set: trialbox.ChangeSet, change: trialbox.Change): boolean
local function holds_mask(grading, set, change)
  for start = 0, change.size - 1, PIECE do
    if grading:read_change(change.number, set, start, PIECE + #MASK):find(MASK, 1, true) then return true end
  end
  return change.path:find(MASK, 1, true) ~= nil
end

--- Returns the number of all its changes.
---@param tell trialbox.Tell
---@param trial trialbox.StoredTrial
---@param set trialbox.ChangeSet
---@param is_cut? boolean
---@param is_masked? boolean
---@return integer
local function tell_files(tell, trial, set, is_cut, is_masked)
  local prefix = set == "workspace" and trial.workspace:gsub("/?$", "/", 1) or "/"
  local limit = set == "outside" and "an eighth of `limits.changes`" or "`limits.changes`"
  local changes, omitted, masked = trial.grading:list_changes(set), {}, {}
  for _, change in ipairs(changes) do
    if change.kind == "o" then
      omitted[#omitted + 1] = change.path
    elseif is_masked and holds_mask(trial.grading, set, change) then
      masked[#masked + 1] = change.path
    end
  end
  if omitted[1] then
    tell("these changes were over %s, so they are missing: %s", limit, listed(omitted, prefix))
  elseif is_cut then
    tell("some changes were over %s, or could not be collected, so they are missing", limit)
  end
  if masked[1] then tell("asterisks stand in place of a secret in %s", listed(masked, prefix)) end
  return #changes
end

---@param tell trialbox.Tell
---@param trial trialbox.StoredTrial
---@param row table
local function tell_changes(tell, trial, row)
  local outside = row.outside_record
  local count = tell_files(tell, trial, "workspace", has_hit(row, "changes"), trial.masked)
  if trial.view == "verifier" and trial.verifier.diff_only then return end
  count = count + tell_files(tell, trial, "outside", outside and outside.cut, outside and outside.masked)
  if not outside and trial.workspace ~= "/" then
    tell("what the agent changed outside %s was not recorded%s", trial.workspace,
      row.installed_software and ", and it installed software there" or "")
  end
  if trial.root and count > 0 then
    tell("owners and set-id bits are not recorded, so all changed files are the agent's user's")
  end
end

--- What lives only as long as the agent's own sandbox.
---@param tell trialbox.Tell
---@param trial trialbox.StoredTrial
local function tell_surroundings(tell, trial)
  local environment, services = trial.environment, {}
  for _, service in ipairs(environment.services or {}) do services[#services + 1] = service.run and service.id end
  if services[1] then
    tell("these services were started anew, before the agent's changes came: %s", listed(services))
  end
  local containers, volumes = pluck(environment.containers, "name"), pluck(environment.volumes, "at")
  if containers[1] then
    tell("what the agent did to containers is not recorded, so these are as they began: %s", listed(containers))
  end
  if volumes[1] then tell("volumes are not recorded, so these are as they began: %s", listed(volumes)) end
  if trial.verifier and trial.verifier.sandbox == "same" then
    tell("the verifier ran beside any processes that the agent left, and those are gone")
  end
end

--- The sentences for the user.
---@param grading trialbox.Grading
---@param trial trialbox.StoredTrial
---@return string[]
function stored.describe_gaps(grading, trial)
  trial.grading = grading
  local lines, row, verifier = {}, trial.row or {}, trial.view == "verifier" and trial.verifier or nil
  local function tell(format, ...) lines[#lines + 1] = format:format(...) end
  if trial.view == "start" then return lines end
  if not row.started then return { "the agent never ran, so this has none of its work" } end
  if not (row.changed_files or row.record_digest) then
    return { "the trial broke before the agent's changes were recorded, so this has none of them" }
  end
  if not (verifier and verifier.environment) then
    tell_changes(tell, trial, row)
  elseif verifier.inputs and not row.inputs_digest then
    tell("the verifier's inputs were not recorded, so they are missing")
  else
    tell_files(tell, trial, "inputs", has_hit(row, "inputs"), trial.masked)
  end
  if not verifier or verifier.sandbox == "same" then tell_surroundings(tell, trial) end
  if next((trial.environment.network or {}).services or {}) then
    tell("what the agent did to live services is not recorded")
  end
  if verifier and trial.masked and trial.answer:find(MASK, 1, true) then
    tell("asterisks stand in place of a secret in $TRIALBOX_ANSWER")
  end
  if verifier and trial.turn then
    tell("this is the verifier of the turn %s; what those of earlier turns saw is not recorded", trial.turn)
  end
  if verifier and row.status == "error" and row.error_stage == "agent" then
    tell("the trial broke before its verifier ran")
  end
  return lines
end

return stored
