#include "site/accounts.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>

Identity identity_of_caller(void) {
    gid_t *groups = reallocate(nullptr, NGROUPS_MAX * sizeof *groups);
    int count = getgroups(NGROUPS_MAX, groups);
    return (Identity){getuid(), getgid(), groups, count < 0 ? 0 : (size_t)count};
}

Identity identity_of_user(uid_t uid) {
    const struct passwd *entry = getpwuid(uid);
    if (!entry)
        return (Identity){.uid = uid, .gid = (gid_t)-1};
    AUTO_FREE char *name = copy_text(entry->pw_name);
    gid_t gid = entry->pw_gid, *groups = reallocate(nullptr, NGROUPS_MAX * sizeof *groups);
    int count = NGROUPS_MAX;
    getgrouplist(name, gid, groups, &count);
    return (Identity){uid, gid, groups, smaller((size_t)count, NGROUPS_MAX)};
}

void identity_free(Identity *identity) {
    free((void *)identity->groups);
}

bool user_parse(const char *text, uid_t *uid, Error *error) {
    uint64_t id;
    if (!account_find(&(cJSON){.type = cJSON_String, .valuestring = (char *)text}, false, &id) ||
        id >= UINT32_MAX)
        return fail(error, "there is no user \"%s\"", text);
    *uid = (uid_t)id;
    return true;
}

Phrase user_name(uid_t uid) {
    Phrase name;
    const struct passwd *entry = getpwuid(uid);
    if (entry)
        snprintf(name.text, sizeof name.text, "%s", entry->pw_name);
    else
        snprintf(name.text, sizeof name.text, "%u", uid);
    return name;
}
