-- Probes of what was installed: the helper, the policy, the store, and all of them together.
local Checkup = require "trialbox.site.doctor.checkup"
local check_id_range = require "trialbox.site.id_range"
local common = require "trialbox.site.common"
local formats = require "trialbox.formats.native"
local lint = require "trialbox.site.lint"
local native = require "trialbox.site.native"

local TRIAL_TIMEOUT = 30 * 1000
local LITTLE_SPACE = 2 << 30 -- a trial's disk limit by default
local MOVE_STORE = 'set "store" in the policy to a folder on a local ext4, XFS or Btrfs'
local SETUID, READABLE_BY_OTHERS, INIT_MODE = tonumber("4000", 8), tonumber("004", 8), tonumber("711", 8)

-- File systems, by their numbers in linux/magic.h.
local TMPFS = 0x01021994
local UNFIT = {
  [0x6969] = "NFS", [0xff534d42] = "SMB", [0xfe534d42] = "SMB", [0x794c7630] = "an overlay", [0x65735546] = "FUSE",
  [0x858458f6] = "ramfs",
}

local process = common.process

---@type table<string, fun(checkup: trialbox.Checkup)>
local probes = {}

---@type fun(path: string): integer
local function mode_of(path)
  return (native.stat(path) or {}).mode or 0
end

function probes.helper(checkup)
  local helper, init = process.helper, process.program_dir .. "/trialbox-init"
  if not checkup:root_owned(helper) or not checkup:root_owned(init) then return end
  if mode_of(helper) & SETUID == 0 then checkup:error("the helper is not setuid", "chmod 4755 " .. helper) end
  if (native.file_system(helper) or {}).bars_setuid then
    checkup:error(process.program_dir .. " is on a file system mounted with nosuid or noexec",
      "remount it without them, or install with another PREFIX")
  end
  if process.uid ~= 0 and process.no_new_privs then
    checkup:error("this process has no_new_privs set, so setuid does nothing",
      "run from a plain login, or a unit without NoNewPrivileges=")
  end
  if mode_of(init) ~= INIT_MODE then checkup:error("trialbox-init has the wrong mode", "chmod 711 " .. init) end
  checkup:root_owned "/usr"
end

function probes.policy(checkup)
  local path = process.policy
  if not checkup:root_owned(path) then return end
  if mode_of(path) & READABLE_BY_OTHERS == 0 then checkup:error("users can't read the policy", "chmod 644 " .. path) end
  local policy, fault = native.read_policy(path)
  if policy then fault = select(2, check_id_range(policy)) end
  if not policy or fault then return checkup:error(tostring(fault), "edit it until trialbox policy check passes") end
  for _, warning in ipairs(lint(policy, path)) do checkup:warning(warning) end
  if common.is_drained() then checkup:warning("the site is drained, so new trials wait", "trialbox drain off") end
end

---@type fun(checkup: trialbox.Checkup, path: string)
local function probe_file_system(checkup, path)
  local mount, why = native.file_system(path)
  if not mount then return checkup:error(path .. ": " .. why, MOVE_STORE) end
  if UNFIT[mount.magic] then
    checkup:error(("%s is on %s, which can't hold layers"):format(path, UNFIT[mount.magic]), MOVE_STORE)
  end
  if mount.magic == TMPFS then checkup:warning(path .. " is in memory, so disk scratch is too", MOVE_STORE) end
  if mount.read_only then checkup:error(path .. " is read-only", MOVE_STORE) end
  if mount.free < LITTLE_SPACE and not checkup.has_error then
    checkup:warning(("%s has %s free, and a trial starts only if its disk limit fits"):format(path,
      formats.size(mount.free)), "free some space, or move the store")
  end
end

--- The path, or its parent if it is missing: the helper makes the last folder, but none above it.
---@type fun(path: string): string
local function existing_folder(path)
  return native.lstat(path) and path or Checkup.parent_of(path)
end

function probes.store(checkup)
  checkup:root_owned(existing_folder(process.state_dir))
  if not checkup.policy then return checkup:warning "not checked, since the policy says where it is" end
  local store = existing_folder(checkup.policy.store)
  if checkup:root_owned(store) then probe_file_system(checkup, store) end
end

function probes.syslog(checkup)
  if (native.stat "/dev/log" or {}).kind ~= "socket" then
    checkup:warning("there is no socket /dev/log, so grants and refusals are not logged",
      "run systemd-journald or a syslog daemon")
  end
end

---@type fun(checkup: trialbox.Checkup, scratch: string)
local function try_scratch(checkup, scratch)
  local argv = { "/proc/self/exe", "exec", "--scratch", scratch, "--", "true" }
  local ended, why = native.run { argv = argv, timeout = TRIAL_TIMEOUT }
  if not ended then return checkup:error(tostring(why)) end
  local text = ("with %s scratch, status %d: %s"):format(scratch, ended.status, ended.errors:match "^[^\n]*")
  if ended.status == 0 then return end
  if ended.errors:find "waiting for " then checkup:warning(text, "try again later") else checkup:error(text) end
end

--- Starts a trial with each kind of scratch.
function probes.trial(checkup)
  if not checkup.policy or common.is_drained() then return checkup:warning "not tried, since no trial can start now" end
  local grant, refusal = native.grant()
  if not grant then
    return checkup:warning("not tried: " .. refusal, "run doctor as a user whom the policy admits")
  end
  try_scratch(checkup, "memory")
  if not checkup.has_warning then try_scratch(checkup, "disk") end
end

return probes
