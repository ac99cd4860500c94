-- What the sandbox of `exec --trial` lacks, of the state that the trial really had. docs/debugging.md has the list.

local PATHS_SHOWN = 10

--- Of one of a trial's files of changes.
---@class trialbox.RecordGaps
---@field count integer all of its changes
---@field omitted? string[] the paths of those that were too large to keep
---@field masked? string[] the paths of those that hold a mask

---@class trialbox.StoredTrial
---@field view "start"|"end"|"verifier"
---@field row? table
---@field environment table
---@field verifier? table
---@field turn? string the id of the turn that is opened
---@field workspace string
---@field root boolean the sandbox has more than one user
---@field masked_answer boolean
---@field changes trialbox.RecordGaps
---@field outside trialbox.RecordGaps
---@field inputs trialbox.RecordGaps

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

---@param tell trialbox.Tell
---@param gaps trialbox.RecordGaps
---@param prefix string
---@param is_cut? boolean
---@param limit string
local function tell_files(tell, gaps, prefix, is_cut, limit)
  if gaps.omitted then
    tell("these changes were over %s, so they are missing: %s", limit, listed(gaps.omitted, prefix))
  elseif is_cut then
    tell("some changes were over %s, or could not be collected, so they are missing", limit)
  end
  if gaps.masked then tell("asterisks stand in place of a secret in %s", listed(gaps.masked, prefix)) end
end

---@param tell trialbox.Tell
---@param trial trialbox.StoredTrial
---@param row table
local function tell_changes(tell, trial, row)
  local outside = row.outside_record
  tell_files(tell, trial.changes, trial.workspace:gsub("/?$", "/", 1), has_hit(row, "changes"), "`limits.changes`")
  if trial.view == "verifier" and trial.verifier.diff_only then return end
  tell_files(tell, trial.outside, "/", outside and outside.cut, "an eighth of `limits.changes`")
  if not outside and trial.workspace ~= "/" then
    tell("what the agent changed outside %s was not recorded%s", trial.workspace,
      row.installed_software and ", and it installed software there" or "")
  end
  if trial.root and trial.changes.count + trial.outside.count > 0 then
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
---@param _ trialbox.Plan
---@param trial trialbox.StoredTrial
---@return string[]
function stored.describe_gaps(_, trial)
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
    tell_files(tell, trial.inputs, "/", has_hit(row, "inputs"), "`limits.changes`")
  end
  if not verifier or verifier.sandbox == "same" then tell_surroundings(tell, trial) end
  if next((trial.environment.network or {}).services or {}) then
    tell("what the agent did to live services is not recorded")
  end
  if verifier and trial.masked_answer then tell("asterisks stand in place of a secret in $TRIALBOX_ANSWER") end
  if verifier and trial.turn then
    tell("this is the verifier of the turn %s; what those of earlier turns saw is not recorded", trial.turn)
  end
  if verifier and row.status == "error" and row.error_stage == "agent" then
    tell("the trial broke before its verifier ran")
  end
  return lines
end

return stored
