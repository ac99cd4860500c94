---@meta trialbox.slurm.native
-- What host/run/remote/slurm.c gives to this folder. A function that fails returns nil and why. Times are in
-- milliseconds and sizes in bytes.

---@class trialbox.SlurmRun
---@field target table the keys of `environment.target`
---@field spec table the job spec (host/run/remote/job_spec.c)
---@field folder string the run's
---@field left integer how many trials are still wanted
---@field program string this trialbox
---@field uid integer
---@field reserve integer the memory of a job that trials can't have
---@field shards_max integer
---@field id? string the run's, and the nodes that have a copy of it; only for `delete_copy`
---@field nodes? string[]

---@class trialbox.SlurmNative
---@field run fun(command: { argv: string[], input?: string }): string?, string? its output
---@field new_round fun(shard_count: integer): string?, string? writes a new round's job spec, and returns its name
---@field record_jobs fun(ids: { array?: string, ender: string }): true?, string? adds them to the job spec
local native = {}

return native
