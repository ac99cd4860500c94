-- Holds a branch's replay to the run's earlier ones (docs/branch.md#divergence).
--
-- A word that only looks random, such as the digest of a file that has changed, comes out the same in every replay.
-- So does a duration that is a setting, such as a timeout. The first replays that meet such words are controls.
local values = require "trialbox.plan.values"

--- An id may be made from the time, as a commit's is. So two replays show that it is not random only if they lie so
--- many milliseconds apart.
local APART = 1100
--- A measured time has few digits, so it may well be the same in two replays.
local REPLAYS_FOR_A_SETTING = 4
local CHANGED_TIMES_MAX = 20

--- A replay that has come to its step. Times are in milliseconds.
---@class trialbox.Replay
---@field step integer
---@field began number
---@field now number
---@field diverged? string how a file differs
---@field pairs string[] "RECORDED NOW" for each id that differs, and the same after "~" for each duration;
--- or "@" and a line in which a date or time has changed

--- What a run's replays have shown.
---@class trialbox.Replays
---@field times table<string|integer, number> when each step was first reached, and each pair of ids first seen
---@field counts table<string|integer, integer> of the replays that have reached each step, and that agree on a duration

local replays = {}

--- With `wait`, the replay is only a control, and the next may start after so many milliseconds.
---@param plan trialbox.Plan
---@param replay trialbox.Replay
---@return { wait?: integer, diverged?: string, changed_times?: string[] }
function replays.weigh_replay(plan, replay)
  if replay.diverged then return { diverged = replay.diverged } end
  local seen = plan.replays or { times = {}, counts = {} }
  local times, counts, step, is_control, constant = seen.times, seen.counts, replay.step, false, nil
  plan.replays, counts[step] = seen, (counts[step] or 0) + 1
  local function was_seen_before(key)
    local first = times[key]
    times[key] = first or replay.now
    return first and first + APART <= replay.began
  end
  local changed_times = {}
  for _, pair in ipairs(replay.pairs) do
    local duration, key = pair:match "^~(.*)", step .. pair
    if pair:sub(1, 1) == "@" then
      if #changed_times < CHANGED_TIMES_MAX then changed_times = values.union(changed_times, { pair:sub(2) }) end
    elseif not duration then
      is_control = not was_seen_before(step) or is_control
      if was_seen_before(pair) then constant = constant or pair end
    elseif (counts[key] or 0) + 1 == counts[step] then -- all replays so far agree
      counts[key] = counts[step]
      if counts[key] < REPLAYS_FOR_A_SETTING then is_control = true else constant = constant or duration end
    end
  end
  local was, is = (constant or ""):match "^(%S*) ?(.*)"
  return { wait = is_control and APART or nil, changed_times = changed_times[1] and changed_times,
    diverged = constant and ('every replay has "%s" in place of "%s"'):format(is:sub(1, 100), was) }
end

return replays
