#include "site/policy_lint.h"

#include "site/accounts.h"
#include "site/site.h"
#include "util/files.h"
#include "util/hosts.h"
#include "util/map.h"

#include <errno.h>
#include <grp.h>

#define NO_RULE SIZE_MAX

typedef struct {
    const PolicyFile *file;
    Strings *warnings;
    size_t count;
    Map users, groups; /* an id to the number, from 1, of the first rule that names it */
} Lint;

PRINTF(3) static void warn(Lint *lint, const cJSON *node, const char *format, ...) {
    if (++lint->count > WARNINGS_MAX)
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    AUTO_FREE char *place = policy_file_place(lint->file, node);
    strings_take(lint->warnings, format_text("%s: %s", place, text));
}

static size_t claimed_by(const Lint *lint, uint64_t id, bool group) {
    const size_t *rule = map_lookup(group ? &lint->groups : &lint->users, &id, sizeof id);
    return rule ? *rule : NO_RULE;
}

static size_t rule_of_user(const Lint *lint, uint64_t uid) {
    AUTO(identity_free) Identity user = identity_of_user((uid_t)uid);
    size_t rule = claimed_by(lint, uid, false);
    for (size_t i = 0; i < user.group_count; i++)
        rule = smaller(rule, claimed_by(lint, user.groups[i], true));
    return rule;
}

/* The last of the rules that its listed members fall under. */
static size_t rule_of_members(const Lint *lint, uint64_t gid) {
    const struct group *group = getgrgid((gid_t)gid);
    AUTO_STRINGS members = {};
    for (size_t i = 0; group && group->gr_mem[i]; i++)
        strings_add(&members, group->gr_mem[i]);
    size_t last = 0;
    for (size_t i = 0; i < members.count && last != NO_RULE; i++) {
        uid_t uid;
        Error unknown;
        size_t rule = user_parse(members.items[i], &uid, &unknown) ? rule_of_user(lint, uid) : 0;
        last = rule > last ? rule : last;
    }
    return last ? last : NO_RULE;
}

/* Returns whether the rule can apply to anyone through this account. */
static bool lint_account(Lint *lint, const cJSON *account, bool group, size_t rule) {
    AUTO_BUFFER name = {};
    json_print(&name, account);
    uint64_t id;
    if (!account_find(account, group, &id)) {
        if (errno)
            warn(lint, account, "the name service failed, so all later rules refuse: %m");
        else
            warn(lint, account, "there is no %s %s on this machine", group ? "group" : "user",
                 name.data);
        return true;
    }
    size_t first = group ? claimed_by(lint, id, true) : rule_of_user(lint, id);
    if (first < rule)
        warn(lint, account, "rule %zu comes first for %s", first, name.data);
    else if (group && rule_of_members(lint, id) < rule)
        warn(lint, account, "an earlier rule comes first for each listed member of %s", name.data);
    if (claimed_by(lint, id, group) == NO_RULE)
        map_put(group ? &lint->groups : &lint->users, &id, sizeof id, &rule, sizeof rule);
    return first >= rule;
}

static void lint_caps(Lint *lint, const cJSON *node, const Amounts *caps) {
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        if (caps->of[resource] < site_floors.of[resource])
            warn(lint, json_get(node, resource_names[resource]), "no trial fits in less than %s",
                 amount_format(resource, site_floors.of[resource]).text);
}

/* A path names a local service's Unix socket. */
static void lint_hosts(Lint *lint, const cJSON *hosts) {
    Host pattern;
    JSON_EACH (host, hosts)
        if (*host->valuestring != '/' && !host_parse_pattern(host->valuestring, &pattern))
            warn(lint, host, "allows nothing; write one host, such as \"*.example.org\"");
}

static void lint_rule(Lint *lint, const cJSON *node, size_t number) {
    const Rule *rule = &lint->file->policy.rules[number - 1];
    bool applies = false;
    JSON_EACH (user, rule->users)
        applies |= lint_account(lint, user, false, number);
    JSON_EACH (group, rule->groups)
        applies |= lint_account(lint, group, true, number);
    if (!applies)
        warn(lint, node, "never applies: %s",
             json_first(rule->users) || json_first(rule->groups) ? "earlier rules shadow it"
                                                                 : "it names nobody");
    lint_caps(lint, json_get(node, "trial"), &rule->trial);
    lint_caps(lint, json_get(node, "total"), &rule->total);
    lint_caps(lint, json_get(node, "pool"), &rule->pool);
    lint_hosts(lint, rule->network);
    lint_hosts(lint, rule->providers);
}

static void lint_folder(Lint *lint, const cJSON *folder) {
    const char *path = folder->valuestring;
    AUTO_FREE char *real = realpath(path, nullptr);
    struct stat status;
    if (!real || stat(real, &status) < 0)
        warn(lint, folder, "%s: %m", path);
    else if (!same_text(real, path))
        warn(lint, folder, "no link is followed to a shared folder; write %s", real);
    else if (!S_ISDIR(status.st_mode))
        warn(lint, folder, "%s is not a folder", path);
    else if ((status.st_mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH))
        warn(lint, folder,
             "trials can read only what everyone may; open %s with chmod o+rX, "
             "and close the folder above it",
             path);
}

void policy_lint(const PolicyFile *file, Strings *warnings) {
    const Policy *policy = &file->policy;
    Lint lint = {.file = file, .warnings = warnings};
    size_t number = 0;
    JSON_EACH (rule, json_get(policy->document, "rules"))
        lint_rule(&lint, rule, ++number);
    if (!number)
        warn(&lint, policy->document, "there are no rules, so everyone is refused");
    const cJSON *site = json_get(policy->document, "site");
    lint_caps(&lint, site, &policy->site);
    if (json_number(site, "trials", 0) > (double)policy->site.of[TRIALS])
        warn(&lint, json_get(site, "trials"), "ids.blocks has room for only %s trials",
             amount_format(TRIALS, policy->site.of[TRIALS]).text);
    if (policy->retention < DAY)
        warn(&lint, json_get(policy->document, "retention"),
             "this is less than a day; \"m\" stands for minutes, and six months are \"180d\"");
    JSON_EACH (folder, policy->shared)
        if (!same_text(folder->string, "comment") && !same_text(folder->string, "$schema"))
            lint_folder(&lint, folder);
    if (lint.count > WARNINGS_MAX)
        strings_take(warnings,
                     format_text("%s: and %zu more", file->path, lint.count - WARNINGS_MAX));
    map_free(&lint.users);
    map_free(&lint.groups);
}
