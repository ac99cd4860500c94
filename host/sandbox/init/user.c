/* The user for whom a root init works. */
#include "sandbox/init/init.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

static Ids chosen;
static bool is_chosen;
static Acting present;

bool acting_choose(const Buffer *payload, Error *error) {
    (void)error;
    if (payload->length != sizeof chosen)
        _exit(0);
    memcpy(&chosen, payload->data, sizeof chosen);
    is_chosen = getuid() == 0;
    if (is_chosen &&
        setgroups(smaller(chosen.group_count, LENGTH(chosen.groups)), chosen.groups) < 0)
        _exit(0);
    return true;
}

/* A file system id other than 0 lowers the capabilities over files. */
static bool raise_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    sets[0].effective = sets[0].permitted;
    return syscall(SYS_capset, &header, sets) == 0;
}

void act(Acting acting) {
    if (!is_chosen || acting == present)
        return;
    uid_t uid = acting == ACT_AS_INIT ? 0 : chosen.uid;
    present = acting;
    setfsuid(0);
    setfsgid(acting == ACT_AS_INIT ? 0 : chosen.gid);
    setfsuid(uid);
    if ((uid_t)setfsuid((uid_t)-1) != uid || (acting == ACT_FOR_USER && !raise_capabilities()))
        _exit(0);
}

bool acting_become(void) {
    return !is_chosen || (setgid(chosen.gid) == 0 && setuid(chosen.uid) == 0);
}
