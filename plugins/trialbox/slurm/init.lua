-- A run's jobs on Slurm: how many there are, and how large. host/run/remote/slurm.c calls these functions by name,
-- and says what a round is. No plugin can replace this folder. Times are in milliseconds and sizes in bytes.
local cluster = require "trialbox.slurm.cluster"
local native = require "trialbox.slurm.native"
local sbatch = require "trialbox.slurm.sbatch"

local MINUTE = 60 * 1000
local HOUR = 60 * MINUTE
local WORKERS_DEFAULT = 1000
local WORKER_TIME = 10 * MINUTE -- for filling a store, before the trials
local JOB_TIME_USUAL = 24 * HOUR -- shorter jobs start sooner; what does not fit goes into the next round
local GATHER_TIME_EACH = 50
-- Options about when the run was to start, which could delay or bar a later job.
local TIMING_OPTIONS = { "--begin", "--deadline", "--dependency", "--hold", "--reservation" }

---@type table<string, fun(run: trialbox.SlurmRun): any>
local calls = { read_queue = cluster.read_queue, was_cancelled = cluster.was_cancelled, time_left = cluster.time_left }

--- The job spec is a file, so a number in it may be missing.
---@type fun(value: any, fallback: integer): integer
local function amount(value, fallback)
  return type(value) == "number" and value >= 1 and math.floor(value) or fallback
end

---@type fun(a: integer, b: integer): integer
local function divide_up(a, b)
  return (a + b - 1) // b
end

---@type fun(run: trialbox.SlurmRun): integer
local function plan_memory(run)
  return run.reserve + amount(run.spec.plan_memory, 0)
end

---@type fun(run: trialbox.SlurmRun, limits: trialbox.SlurmLimits, round: string, count: integer): string?, string?
local function submit_workers(run, limits, round, shard_count)
  local trial, each, jobs = run.spec.trial or {}, divide_up(run.left, shard_count), amount(run.spec.jobs, 1)
  local longest, at_once = amount(trial.time, HOUR), math.min(jobs, each)
  local time = math.min(divide_up(each, jobs) * longest, math.max(longest, JOB_TIME_USUAL))
  local log = ("--output=work/%s/%s.log"):format(round, limits.array > 0 and "%a" or "0")
  return sbatch.submit(run, {
    name = run.spec.name, folder = run.folder, excluded = run.spec.excluded,
    cpus = at_once * amount(trial.cpus, 1),
    memory = at_once * amount(trial.memory, 1 << 30) + plan_memory(run),
    time = math.min(time + WORKER_TIME, limits.time),
    options = { log, limits.array > 0 and ("--array=0-%d"):format(shard_count - 1) or nil },
    words = { "share", run.folder, round },
  })
end

--- `array` is the id of the jobs to wait for, and `rows` how many rows there may be to collect.
---@type fun(run: trialbox.SlurmRun, limits: trialbox.SlurmLimits, rows: integer, array?: string): true?, string?
local function submit_collector(run, limits, rows, array)
  local id, why = sbatch.submit(run, {
    name = run.spec.name, folder = run.folder, excluded = run.spec.excluded,
    cpus = 1, memory = plan_memory(run), time = math.min(WORKER_TIME + rows * GATHER_TIME_EACH, limits.time),
    exact = true,
    options = { "--output=/dev/null", "--requeue", array and "--dependency=afterany:" .. array },
    words = { "round", run.folder },
  })
  if not id then return nil, why end
  return native.record_jobs { array = array, ender = id }
end

---@type fun(run: trialbox.SlurmRun, limits: trialbox.SlurmLimits): integer
local function count_shards(run, limits)
  if run.spec.alone or run.spec.prove or limits.array == 0 then return 1 end
  return math.min(divide_up(run.left, amount(run.spec.jobs, 1)), run.shards_max,
    amount(run.target.workers, WORKERS_DEFAULT), limits.array)
end

function calls.check(run)
  cluster.read_limits(run.target)
end

-- How many more jobs the account may submit can't be known beforehand. So an array that is refused for its size is
-- halved, and tried again.
function calls.submit_round(run)
  local limits = cluster.read_limits(run.target)
  local shard_count = count_shards(run, limits)
  while true do
    local round, why = native.new_round(shard_count)
    if not round then error(why, 0) end
    local array, submitted
    array, why = submit_workers(run, limits, round, shard_count)
    if array then
      submitted, why = submit_collector(run, limits, run.left, array)
      if submitted then return end
      pcall(cluster.cancel, run, array)
    end
    if shard_count == 1 or not sbatch.is_over_count(why or "") then error(why, 0) end
    shard_count = shard_count // 2
  end
end

-- In place of a collector whose node may not handle the run.
function calls.submit_collector(run)
  local submitted, why = submit_collector(run, cluster.read_limits(run.target), amount(run.spec.left, 0))
  if not submitted then error(why, 0) end
end

function calls.cancel(run)
  cluster.cancel(run, "--name=" .. (run.spec.name or ""))
end

---@type fun(option: string): boolean
local function is_about_timing(option)
  for _, start in ipairs(TIMING_OPTIONS) do
    if option:sub(1, #start) == start then return true end
  end
  return false
end

-- Submits a small job for each node that has a copy. For a node that is down, it stays queued.
function calls.delete_copy(run)
  local options = run.target.options or {}
  for i = #options, 1, -1 do
    if is_about_timing(options[i]) then table.remove(options, i) end
  end
  for _, node in ipairs(run.nodes or {}) do
    local id, why = sbatch.submit(run, {
      name = "trialbox-forget", folder = "/", cpus = 1, memory = run.reserve, time = WORKER_TIME, exact = true,
      options = { "--output=/dev/null", "--nodelist=" .. node }, words = { "forget", run.id },
    })
    if not id then error(why, 0) end
  end
end

return calls
