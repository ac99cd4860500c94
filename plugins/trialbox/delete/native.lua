---@meta trialbox.delete.native
-- What deleting runs asks of C (host/run/delete/deletion.c). A function that fails returns nil and why.

--- What the store knows of a run or an experiment.
---@class trialbox.GcRoot
---@field id string
---@field file string the experiment's
---@field name string the experiment's
---@field time number when it was written, in seconds since 1970
---@field folders string[] where the run was. There is none if this machine only worked for it.

---@class trialbox.DeleteNative
---@field experiments fun(): trialbox.GcRoot[]
---@field read_id fun(path: string): string?, string? fails unless that is the folder of a run of the caller's
---@field open fun(path: string): string?, string? the same, and the next five are about that folder
---@field last_change fun(): number when a trial last ended
---@field check_idle fun(reconciles: boolean): true?, string? fails if it is under way on other machines
---@field lock fun(): true?, string? until the next `open`
---@field delete_remote_copies fun(): true?, string?
---@field delete fun(): true?, string?
---@field is_live fun(id: string): boolean
---@field claim fun(id: string): true?, string? fails if a command is at work on the run; else none can begin
---@field forget_run fun(id: string) what only it needs will be removed from the store
---@field forget_experiment fun(file: string) likewise, unless it still has a run
---@field real_path fun(path: string): string?, string?
---@field list fun(folder: string): string[]?, string?
local native = {}

return native
