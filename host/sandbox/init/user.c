/* The user as whom a root init runs commands, and opens and makes files. */
#include "sandbox/init/init.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

static Ids chosen;
static bool is_chosen;
static FileAccess present;

bool user_set(const Buffer *payload, Error *) {
    if (payload->length != sizeof chosen)
        _exit(0);
    memcpy(&chosen, payload->data, sizeof chosen);
    is_chosen = getuid() == 0;
    if (is_chosen &&
        setgroups(smaller(chosen.group_count, LENGTH(chosen.groups)), chosen.groups) < 0)
        _exit(0);
    return true;
}

/* setfsuid to an id other than 0 drops the capabilities over files. This takes them back. */
static bool raise_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    sets[0].effective = sets[0].permitted;
    return syscall(SYS_capset, &header, sets) == 0;
}

void set_file_access(FileAccess wanted) {
    if (!is_chosen || wanted == present)
        return;
    uid_t uid = wanted == AS_INIT ? 0 : chosen.uid;
    present = wanted;
    setfsuid(0);
    setfsgid(wanted == AS_INIT ? 0 : chosen.gid);
    setfsuid(uid);
    if ((uid_t)setfsuid((uid_t)-1) != uid ||
        (wanted == AS_USER_WITH_CAPABILITIES && !raise_capabilities()))
        _exit(0);
}

bool user_may_have(uid_t owner) {
    return !is_chosen || !chosen.uid || chosen.uid == owner;
}

bool user_become(void) {
    return !is_chosen || (setgid(chosen.gid) == 0 && setuid(chosen.uid) == 0);
}
