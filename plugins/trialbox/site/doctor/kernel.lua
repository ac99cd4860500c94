-- Probes of the kernel's features and switches.
local common = require "trialbox.site.common"
local native = require "trialbox.site.native"

local CGROUP_ROOT = "/sys/fs/cgroup"
local CGROUP2_MAGIC = 0x63677270
local NEWER_KERNEL = "run a stock kernel of 6.1 or later, outside a container that filters calls"

---@type table<string, fun(checkup: trialbox.Checkup)>
local probes = {}

---@type fun(path: string): table<string, true>
local function words_in(path)
  local words = {}
  for word in common.read(path):gmatch "[^ \t\n:,]+" do words[word] = true end
  return words
end

function probes.features(checkup)
  for _, call in ipairs(native.missing_calls()) do
    checkup:error(("the system call %s is missing"):format(call), NEWER_KERNEL)
  end
  -- The kernel loads a file system's module on first use.
  local loaded = words_in "/proc/filesystems"
  local aliases = common.read(("/lib/modules/%s/modules.alias"):format(common.process.kernel))
  for _, type in ipairs { "overlay", "ext4", "tmpfs", "devpts", "sysfs", "mqueue" } do
    if not loaded[type] and not aliases:find((" fs-%s "):format(type), 1, true) then
      checkup:error(("the file system %s is missing"):format(type), "install this kernel's modules")
    end
  end
end

-- The sysctls that forbid unprivileged user namespaces don't affect the setuid helper. The limits on the number of
-- namespaces do.
function probes.namespaces(checkup)
  for _, kind in ipairs { "user", "mnt", "pid", "net", "ipc", "uts", "cgroup" } do
    local most = tonumber(common.read(("/proc/sys/user/max_%s_namespaces"):format(kind)))
    if not native.stat("/proc/self/ns/" .. kind) then
      checkup:error(("the kernel has no %s namespaces"):format(kind), NEWER_KERNEL)
    elseif most and most < 3 then -- starting a sandbox takes three user namespaces
      checkup:error(kind .. " namespaces are switched off",
        ("sysctl user.max_%s_namespaces=16384, and keep it in /etc/sysctl.d"):format(kind))
    end
  end
  local map = words_in "/proc/self/uid_map"
  if next(map) and not map["4294967295"] then
    checkup:warning("this is inside a user namespace, which may lack the trials' ids",
      "run trialbox on the host, or map the policy's id range")
  end
end

---@param checkup trialbox.Checkup
local function probe_version_1(checkup)
  local own = words_in "/proc/self/cgroup"
  for _, controller in ipairs { "memory", "pids", "cpu", "cpuacct" } do
    if not own[controller] or not native.stat(("%s/%s/tasks"):format(CGROUP_ROOT, controller)) then
      checkup:error(("the %s controller is not mounted under %s"):format(controller, CGROUP_ROOT),
        "mount it there, or boot with systemd.unified_cgroup_hierarchy=1")
    end
  end
end

---@type fun(checkup: trialbox.Checkup, tree: string)
local function probe_version_2(checkup, tree)
  if not native.stat(tree) then return checkup:error(tree .. " does not exist", "systemctl enable --now trialbox") end
  checkup:root_owned(tree)
  local enabled = words_in(tree .. "/cgroup.subtree_control")
  for _, controller in ipairs { "memory", "cpu", "pids" } do
    if not enabled[controller] then
      local report = controller == "pids" and checkup.warning or checkup.error
      report(checkup, ("%s does not pass on the %s controller"):format(tree, controller),
        "systemctl restart trialbox; see that the kernel's command line does not disable it")
    end
  end
end

function probes.cgroups(checkup)
  local mount = native.file_system(CGROUP_ROOT)
  if not mount or mount.magic ~= CGROUP2_MAGIC then
    probe_version_1(checkup)
  elseif checkup.policy then
    probe_version_2(checkup, CGROUP_ROOT .. checkup.policy.cgroup)
  else
    checkup:warning "not checked, since the policy says where they are"
  end
end

function probes.loop_devices(checkup)
  if (native.stat "/dev/loop-control" or {}).kind ~= "device" then
    checkup:error("there is no device /dev/loop-control, which disk scratch needs",
      "modprobe loop, and name it in /etc/modules-load.d; memory scratch works without it")
  end
end

function probes.tun(checkup)
  if (native.stat "/dev/net/tun" or {}).kind ~= "device" then
    checkup:error("there is no device /dev/net/tun, which a trial's network needs",
      "modprobe tun, and name it in /etc/modules-load.d; trials with no network work without it")
  end
end

return probes
