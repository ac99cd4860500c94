-- Asking Slurm about its limits and its queue. Times are in milliseconds.
local native = require "trialbox.slurm.native"
local sbatch = require "trialbox.slurm.sbatch"

local cluster = {}

--- Returns the command's output, or raises what it said.
---@type fun(...: string): string
local function run(...)
  local output, why = native.run { argv = { ... } }
  return output or error(why, 0)
end

--- [DAYS-][HOURS:]MINUTES:SECONDS. Any word, such as "infinite", is nil.
---@type fun(text: string): integer?
local function parse_time(text)
  local days, clock = text:match "^%s*(%d+)%-(.*)"
  local seconds = 0
  clock = (clock or text):match "^%s*(%d[%d:]*)"
  if not clock then return nil end
  for number in clock:gmatch "%d+" do seconds = seconds * 60 + tonumber(number) end
  return (tonumber(days or 0) * 24 * 60 * 60 + seconds) * 1000
end

--- Each line is a partition's name, with a star if it is the default, and its longest time.
---@type fun(lines: string, wanted?: string): number
local function longest_time(lines, wanted)
  local longest = math.huge
  for name, star, time in lines:gmatch "([^* \n]+)(%*?) ([^\n]*)" do
    local is_wanted = wanted and ("," .. wanted .. ","):find("," .. name .. ",", 1, true) or not wanted and star == "*"
    if is_wanted then longest = math.min(longest, parse_time(time) or math.huge) end
  end
  return longest
end

---@class trialbox.SlurmLimits
---@field array integer the most tasks in an array; 0 if there are no arrays
---@field time number of the longest job in the partition

--- Half of the cluster's room for jobs is left to others.
---@param target table
---@return trialbox.SlurmLimits
function cluster.read_limits(target)
  local settings = run("scontrol", "show", "config")
  local partitions = run("sinfo", "--noheader", "--all", "--format=%P %l")
  local function setting(pattern, fallback)
    return tonumber(settings:match(pattern .. "%s*(%d+)") or fallback)
  end
  local wanted = sbatch.find_option(target, "--partition=") or target.partition or os.getenv "SBATCH_PARTITION"
  return {
    array = math.min(setting("\nMaxArraySize +=", 1001), setting("max_array_tasks=", math.maxinteger),
      setting("\nMaxJobCount +=", math.maxinteger) // 2),
    time = longest_time(partitions, wanted),
  }
end

--- Whether the run has jobs that have not ended, and if none of those runs, why one is pending.
---@param slurm_run trialbox.SlurmRun
---@return { has_jobs: boolean, waits_for?: string }
function cluster.read_queue(slurm_run)
  local jobs = run("squeue", "--noheader", "--all", "--user=" .. slurm_run.uid, "--name", slurm_run.spec.name or "",
    "--format=%t %r")
  local is_running, reason = false, nil
  for state, why in jobs:gmatch "(%S+) ([^\n]*)" do
    is_running = is_running or state == "R"
    if state == "PD" and not why:find "^Dependency" then reason = why end
  end
  local is_held_up = not is_running and reason ~= "None" and reason ~= ""
  return { has_jobs = jobs:find "^[^\n]" ~= nil, waits_for = is_held_up and reason or nil }
end

--- Whether someone cancelled the last task of the round's array to end, as far as Slurm remembers.
---@param slurm_run trialbox.SlurmRun
---@return boolean
function cluster.was_cancelled(slurm_run)
  local jobs = run("squeue", "--noheader", "--all", "--states=all", "--name", slurm_run.spec.name or "", "--sort=-e",
    "--format=%F %T")
  for array, state in jobs:gmatch "(%S+) ([^\n]*)" do
    if array == slurm_run.spec.array then return state:find "^CANCELLED" ~= nil end
  end
  return false
end

--- Until the time limit of the job that we run in, if it has one.
---@return integer?
function cluster.time_left()
  local array, task = os.getenv "SLURM_ARRAY_JOB_ID", os.getenv "SLURM_ARRAY_TASK_ID"
  local job = array and task and array .. "_" .. task or os.getenv "SLURM_JOB_ID" or ""
  return job ~= "" and parse_time(run("squeue", "--noheader", "--jobs", job, "--format=%L")) or nil
end

---@param slurm_run trialbox.SlurmRun
---@param which string a job's id, or --name=NAME
function cluster.cancel(slurm_run, which)
  run("scancel", "--quiet", "--user=" .. slurm_run.uid, which)
end

return cluster
