-- Submitting one job, which runs `trialbox worker`.
local native = require "trialbox.slurm.native"
local tb = require "trialbox"

local MINUTE, MIB = 60 * 1000, 1 << 20

---@class trialbox.SlurmJob
---@field name string
---@field folder string
---@field cpus integer
---@field memory integer in bytes
---@field time number in milliseconds
---@field exact? boolean the user's options do not change those three
---@field excluded? string[] nodes
---@field options string[] further ones for sbatch
---@field words string[] for `trialbox worker`

local sbatch = {}

--- The value of the last of the user's options that begins with `start`.
---@type fun(target: table, start: string): string?
function sbatch.find_option(target, start)
  local found
  for _, option in ipairs(target.options or {}) do
    if option:sub(1, #start) == start then found = option:sub(#start + 1) end
  end
  return found
end

--- Of --mem, --mem-per-cpu and --mem-per-gpu, a job may have only one.
---@type fun(target: table, job: trialbox.SlurmJob): string[]
local function size_options(target, job)
  local options = { ("--cpus-per-task=%d"):format(job.cpus), ("--time=%d"):format(math.ceil(job.time / MINUTE)) }
  if not sbatch.find_option(target, "--mem-per-") then
    table.insert(options, ("--mem=%dM"):format(math.ceil(job.memory / MIB)))
  end
  return options
end

---@type fun(target: table, job: trialbox.SlurmJob): string[]
local function users_options(target, job)
  local options = tb.join(target.partition and "--partition=" .. target.partition,
    target.account and "--account=" .. target.account, target.options)
  if job.excluded and job.excluded[1] then
    local nodes = tb.join(job.excluded, sbatch.find_option(target, "--exclude="))
    table.insert(options, "--exclude=" .. table.concat(nodes, ","))
  end
  return options
end

--- Returns the job's id, or nil and why not.
---
--- Of two options with one name, sbatch takes the later. So our defaults go before the user's options, and what they
--- must not change goes after.
---@param run trialbox.SlurmRun
---@param job trialbox.SlurmJob
---@return string?, string?
function sbatch.submit(run, job)
  local size, users = size_options(run.target, job), users_options(run.target, job)
  local argv = tb.join({ "sbatch", "--requeue" }, job.exact and tb.join(users, size) or tb.join(size, users),
    { "--parsable", "--nodes=1", "--ntasks=1", "--export=ALL", "--open-mode=append" },
    { "--job-name=" .. job.name, "--chdir=" .. job.folder }, job.options)
  local command = { "exec", tb.quote(run.target.program or run.program), "worker" }
  for _, word in ipairs(job.words) do table.insert(command, tb.quote(word)) end
  local output, why = native.run { argv = argv, input = "#!/bin/sh\n" .. table.concat(command, " ") .. "\n" }
  if not output then return nil, why end
  return output:match "^%d+", ("sbatch gave no job's id, but \"%s\""):format(output:sub(1, 100))
end

--- Whether that error of sbatch's is about how many jobs there may be.
---@type fun(why: string): boolean
function sbatch.is_over_count(why)
  for _, words in ipairs { "MaxSubmit", "GrpSubmit", "job submit limit", "Invalid job array", "temporarily" } do
    if why:find(words, 1, true) then return true end
  end
  return false
end

return sbatch
