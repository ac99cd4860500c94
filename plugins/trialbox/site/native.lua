---@meta trialbox.site.native
-- What the site's commands ask of C (host/site/native.c). A function that fails returns nil and why. Times are in
-- milliseconds and sizes in bytes.

---@class trialbox.Process
---@field uid integer
---@field no_new_privs boolean
---@field kernel string its release
---@field program_dir string this and the rest are paths of the install
---@field state_dir string
---@field helper string
---@field policy string
---@field drain string

---@class trialbox.FileStatus
---@field kind "folder"|"link"|"socket"|"device"|"other" a device is a character device
---@field mode integer
---@field uid integer

--- By resource. One with no cap is absent.
---@alias trialbox.Amounts table<string, integer>

---@class trialbox.Policy
---@field written table the file's JSON; the other fields have defaults filled in
---@field digest string
---@field location string
---@field store string
---@field cgroup string
---@field first_id integer
---@field id_count integer
---@field retention? integer
---@field site trialbox.Amounts
---@field floors trialbox.Amounts the least that a trial needs
---@field rules { trial: trialbox.Amounts, total: trialbox.Amounts, pool: trialbox.Amounts, store_size?: integer }[]

--- What a user gets. Each cap is the lowest of those that bear on it.
---@class trialbox.Grant
---@field rule integer
---@field account? string|integer the entry of that rule which names the user or their group
---@field place string of that entry
---@field trial trialbox.Amounts
---@field total trialbox.Amounts
---@field defaults trialbox.Amounts

--- A trial that lives or is being started, or a user who waits for room.
---@class trialbox.Slot
---@field uid integer
---@field pid integer of the program that asked for it
---@field asked integer when, which tells apart two trials that had the same id
---@field seconds number since it started, or since the user began to wait
---@field amounts trialbox.Amounts
---@field waits_for? "pool"|"site"
---@field id? integer once it runs
---@field first_id? integer of its host ids
---@field last_id? integer

---@class trialbox.SiteNative
---@field process fun(): trialbox.Process
---@field missing_calls fun(): string[] the system calls that the helper needs and the kernel lacks
---@field stat fun(path: string): trialbox.FileStatus?, string?
---@field lstat fun(path: string): trialbox.FileStatus?, string?
---@field real_path fun(path: string): string?, string?
---@field file_system fun(path: string): table?, string? `magic`, `free`, `read_only` and `bars_setuid`
---@field list fun(folder: string): string[]?, string? one that can't be opened is empty
---@field store_size fun(path: string): integer
---@field replace fun(file: { path: string, text: string }): true?, string?
---@field run fun(program: { argv: string[], timeout: integer }): { status: integer, errors: string }?, string?
---@field sleep fun(time: integer): integer the clock afterwards
---@field find_user fun(account: string|integer): integer|false|nil, string? nil if the name service failed
---@field find_group fun(account: string|integer): integer|false|nil, string?
---@field parse_user fun(text: string): integer?, string?
---@field user_name fun(uid: integer): string
---@field groups_of fun(uid: integer): integer[]
---@field members_of fun(gid: integer): string[]
---@field accounts fun(): { name: string, uid?: integer, gid: integer }[] users, then groups, which have no uid
---@field read_policy fun(path: string): trialbox.Policy?, string? the next two are about the one read last
---@field place fun(keys: (string|integer)[]): string "FILE:LINE: rules[2].trial" for { "rules", 2, "trial" }
---@field grant fun(uid?: integer): trialbox.Grant?, string? with no uid, for the caller with their present groups
---@field slots fun(): trialbox.Slot[]?, string? the caller's, or for root everyone's; by user, then oldest first
---@field kill fun(id: integer): true?, string?
local native = {}

return native
