/* Probes of what was installed: the helper, the policy, the store, and all of them together. */
#include "site/accounts.h"
#include "site/doctor.h"
#include "site/id_range.h"
#include "site/policy_lint.h"
#include "site/site.h"
#include "site/trials.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#define INIT_PATH PROGRAM_DIR "/trialbox-init"
#define TRIAL_TIMEOUT (30 * SECOND)
#define LITTLE_SPACE (2 * GIB) /* a trial's disk limit by default */
#define MOVE_STORE "set \"store\" in the policy to a folder on a local ext4, XFS or Btrfs"

static mode_t mode_of(const char *path) {
    struct stat status;
    return stat(path, &status) < 0 ? 0 : status.st_mode & 07777;
}

void probe_helper(Checkup *checkup) {
    struct statvfs mount;
    if (!checkup_root_owned(checkup, HELPER_PATH) || !checkup_root_owned(checkup, INIT_PATH))
        return;
    if (!(mode_of(HELPER_PATH) & S_ISUID))
        checkup_error(checkup, "chmod 4755 " HELPER_PATH, "the helper is not setuid");
    if (statvfs(HELPER_PATH, &mount) == 0 && (mount.f_flag & (ST_NOSUID | ST_NOEXEC)))
        checkup_error(checkup, "remount it without them, or install with another PREFIX",
                      PROGRAM_DIR " is on a file system mounted with nosuid or noexec");
    if (getuid() != 0 && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        checkup_error(checkup, "run from a plain login, or a unit without NoNewPrivileges=",
                      "this process has no_new_privs set, so setuid does nothing");
    if (mode_of(INIT_PATH) != 0711)
        checkup_error(checkup, "chmod 711 " INIT_PATH, "trialbox-init has the wrong mode");
    checkup_root_owned(checkup, "/usr");
}

void probe_policy(Checkup *checkup) {
    AUTO_POLICY_FILE file = {};
    AUTO_STRINGS warnings = {};
    Error error;
    if (!checkup_root_owned(checkup, POLICY_PATH))
        return;
    if (!(mode_of(POLICY_PATH) & S_IROTH))
        checkup_error(checkup, "chmod 644 " POLICY_PATH, "users can't read the policy");
    if (!policy_file_read(POLICY_PATH, &file, &error) || !id_range_check(&file, &error)) {
        checkup_error(checkup, "edit it until trialbox policy check passes", "%s", error.text);
        return;
    }
    policy_lint(&file, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        checkup_warning(checkup, nullptr, "%s", warnings.items[i]);
    if (site_is_drained())
        checkup_warning(checkup, "trialbox drain off", "the site is drained, so new trials wait");
}

static void probe_file_system(Checkup *checkup, const char *path) {
    static const struct {
        unsigned long magic;
        const char *name;
    } unfit[] = {{NFS_SUPER_MAGIC, "NFS"},   {CIFS_SUPER_MAGIC, "SMB"},
                 {SMB2_SUPER_MAGIC, "SMB"},  {OVERLAYFS_SUPER_MAGIC, "an overlay"},
                 {FUSE_SUPER_MAGIC, "FUSE"}, {RAMFS_MAGIC, "ramfs"}};
    struct statfs status;
    if (statfs(path, &status) < 0) {
        checkup_error(checkup, MOVE_STORE, "%s: %m", path);
        return;
    }
    unsigned long magic = (unsigned long)status.f_type;
    uint64_t space = status.f_bavail * (uint64_t)status.f_frsize;
    for (size_t i = 0; i < LENGTH(unfit); i++)
        if (magic == unfit[i].magic)
            checkup_error(checkup, MOVE_STORE, "%s is on %s, which can't hold layers", path,
                          unfit[i].name);
    if (magic == TMPFS_MAGIC)
        checkup_warning(checkup, MOVE_STORE, "%s is in memory, so disk scratch is too", path);
    if (status.f_flags & ST_RDONLY)
        checkup_error(checkup, MOVE_STORE, "%s is read-only", path);
    if (space < LITTLE_SPACE && !checkup->has_error)
        checkup_warning(checkup, "free some space, or move the store",
                        "%s has %s free, and a trial starts only if its disk limit fits", path,
                        format_size(space).text);
}

/* The path, or its parent if it is missing: the helper makes the last folder, but none above it. */
static char *existing_folder(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 ? copy_text(path) : path_parent(path);
}

void probe_store(Checkup *checkup) {
    AUTO_FREE char *state = existing_folder(STATE_DIR);
    checkup_root_owned(checkup, state);
    if (!checkup->policy) {
        checkup_warning(checkup, nullptr, "not checked, since the policy says where it is");
        return;
    }
    AUTO_FREE char *store = existing_folder(checkup->policy->store);
    if (checkup_root_owned(checkup, store))
        probe_file_system(checkup, store);
}

void probe_syslog(Checkup *checkup) {
    struct stat status;
    if (stat("/dev/log", &status) < 0 || !S_ISSOCK(status.st_mode))
        checkup_warning(checkup, "run systemd-journald or a syslog daemon",
                        "there is no socket /dev/log, so grants and refusals are not logged");
}

static void try_scratch(Checkup *checkup, const char *scratch) {
    AUTO(process_result_free) ProcessResult result = {};
    Program program = {.argv = ARGV("/proc/self/exe", "exec", "--scratch", scratch, "--", "true")};
    Error error;
    if (!process_capture(&program, nullptr, clock_now() + TRIAL_TIMEOUT, &result, &error)) {
        checkup_error(checkup, nullptr, "%s", error.text);
        return;
    }
    const char *output = buffer_text(&result.errors);
    bool waited = strstr(output, "waiting for ");
    if (result.status)
        checkup_add(checkup, !waited, waited ? "try again later" : nullptr,
                    "with %s scratch, status %d: %.*s", scratch, result.status,
                    (int)strcspn(output, "\n"), output);
}

void probe_trial(Checkup *checkup) {
    AUTO(identity_free) Identity caller = identity_of_caller();
    Site site;
    Error error;
    if (!checkup->policy || site_is_drained()) {
        checkup_warning(checkup, nullptr, "not tried, since no trial can start now");
    } else if (!site_for(checkup->policy, &caller, &site, &error)) {
        checkup_warning(checkup, "run doctor as a user whom the policy admits", "not tried: %s",
                        error.text);
    } else {
        try_scratch(checkup, "memory");
        if (!checkup->has_warning)
            try_scratch(checkup, "disk");
    }
}
