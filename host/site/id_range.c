#include "site/id_range.h"

#include "util/json.h"

#include <grp.h>
#include <inttypes.h>
#include <pwd.h>

static bool check_no_overlap(const Policy *policy, uint64_t first, uint64_t count, const char *kind,
                             const char *name, Error *error) {
    uint64_t last = policy->first_id + policy->blocks * BLOCK_SIZE_IDS - 1;
    return first > last || first + count <= policy->first_id ||
           fail(error,
                "the id range %" PRIu64 "-%" PRIu64 " overlaps %s %s (%" PRIu64
                "); move it with ids.first, or shrink it with ids.blocks",
                policy->first_id, last, kind, name, first);
}

static bool check_user(const Policy *policy, const struct passwd *user, Error *error) {
    return check_no_overlap(policy, user->pw_uid, 1, "the user", user->pw_name, error) &&
           check_no_overlap(policy, user->pw_gid, 1, "the group of", user->pw_name, error);
}

static bool check_listed(const Policy *policy, Error *error) {
    bool clear = true;
    setpwent();
    for (const struct passwd *user; clear && (user = getpwent());)
        clear = check_user(policy, user, error);
    endpwent();
    setgrent();
    for (const struct group *group; clear && (group = getgrent());)
        clear = check_no_overlap(policy, group->gr_gid, 1, "the group", group->gr_name, error);
    endgrent();
    return clear;
}

static bool check_named(const Policy *policy, const cJSON *accounts, bool group, Error *error) {
    uint64_t id;
    JSON_EACH (account, accounts)
        if (account_find(account, group, &id) &&
            !check_no_overlap(policy, id, 1, group ? "the group" : "the user",
                              cJSON_IsString(account) ? account->valuestring : "of a rule", error))
            return false;
    return true;
}

/* Lines are NAME:FIRST:COUNT. */
static bool check_subordinate(const Policy *policy, const char *path, Error *error) {
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *kind = format_text("the range in %s of", path);
    AUTO_FREE char *line = nullptr;
    if (!file)
        return errno == ENOENT || fail_errno(error, "%s", path);
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        char *count = line;
        const char *name = strsep(&count, ":"), *first = strsep(&count, ":");
        if (count && !check_no_overlap(policy, strtoull(first, nullptr, 10),
                                       strtoull(count, nullptr, 10), kind, name, error))
            return false;
    }
    return true;
}

bool id_range_check(const PolicyFile *file, Error *error) {
    const Policy *policy = &file->policy;
    bool clear = check_listed(policy, error) && check_subordinate(policy, "/etc/subuid", error) &&
                 check_subordinate(policy, "/etc/subgid", error);
    for (size_t i = 0; clear && i < policy->rule_count; i++)
        clear = check_named(policy, policy->rules[i].users, false, error) &&
                check_named(policy, policy->rules[i].groups, true, error);
    if (clear)
        return true;
    AUTO_FREE char *place = policy_file_place(file, json_get(policy->document, "ids"));
    return fail_within(error, "%s", place);
}
