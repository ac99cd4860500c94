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
} Review;

PRINTF(3) static void warn(Review *review, const cJSON *node, const char *format, ...) {
    if (++review->count > WARNINGS_MAX)
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    AUTO_FREE char *place = policy_file_place(review->file, node);
    strings_take(review->warnings, format_text("%s: %s", place, text));
}

static size_t claimed_by(const Review *review, uint64_t id, bool group) {
    const size_t *rule = map_lookup(group ? &review->groups : &review->users, &id, sizeof id);
    return rule ? *rule : NO_RULE;
}

static size_t rule_of_user(const Review *review, uint64_t uid) {
    AUTO(identity_free) Identity user = identity_of_user((uid_t)uid);
    size_t rule = claimed_by(review, uid, false);
    for (size_t i = 0; i < user.group_count; i++)
        rule = smaller(rule, claimed_by(review, user.groups[i], true));
    return rule;
}

/* The last of the rules that its listed members fall under. */
static size_t rule_of_members(const Review *review, uint64_t gid) {
    const struct group *group = getgrgid((gid_t)gid);
    AUTO_STRINGS members = {0};
    for (size_t i = 0; group && group->gr_mem[i]; i++)
        strings_add(&members, group->gr_mem[i]);
    size_t last = 0;
    for (size_t i = 0; i < members.count && last != NO_RULE; i++) {
        uid_t uid;
        Error unknown;
        size_t rule = user_parse(members.items[i], &uid, &unknown) ? rule_of_user(review, uid) : 0;
        last = rule > last ? rule : last;
    }
    return last ? last : NO_RULE;
}

/* Returns whether the rule can apply to anyone through this account. */
static bool review_account(Review *review, const cJSON *account, bool group, size_t rule) {
    AUTO_BUFFER name = {0};
    json_print(&name, account);
    uint64_t id;
    if (!account_find(account, group, &id)) {
        if (errno)
            warn(review, account, "the name service failed, so all later rules refuse: %m");
        else
            warn(review, account, "there is no %s %s on this machine", group ? "group" : "user",
                 name.data);
        return true;
    }
    size_t first = group ? claimed_by(review, id, true) : rule_of_user(review, id);
    if (first < rule)
        warn(review, account, "rule %zu comes first for %s", first, name.data);
    else if (group && rule_of_members(review, id) < rule)
        warn(review, account, "an earlier rule comes first for each listed member of %s",
             name.data);
    if (claimed_by(review, id, group) == NO_RULE)
        map_put(group ? &review->groups : &review->users, &id, sizeof id, &rule, sizeof rule);
    return first >= rule;
}

static void review_caps(Review *review, const cJSON *node, const Amounts *caps) {
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        if (caps->of[resource] < site_floors.of[resource])
            warn(review, json_get(node, resource_names[resource]), "no trial fits in less than %s",
                 amount_format(resource, site_floors.of[resource]).text);
}

/* A path names a local service's Unix socket. */
static void review_hosts(Review *review, const cJSON *hosts) {
    Host pattern;
    JSON_EACH (host, hosts)
        if (*host->valuestring != '/' && !host_parse_pattern(host->valuestring, &pattern))
            warn(review, host, "allows nothing; write one host, such as \"*.example.org\"");
}

static void review_rule(Review *review, const cJSON *node, size_t number) {
    const Rule *rule = &review->file->policy.rules[number - 1];
    bool applies = false;
    JSON_EACH (user, rule->users)
        applies |= review_account(review, user, false, number);
    JSON_EACH (group, rule->groups)
        applies |= review_account(review, group, true, number);
    if (!applies)
        warn(review, node, "never applies: %s",
             json_first(rule->users) || json_first(rule->groups) ? "earlier rules shadow it"
                                                                 : "it names nobody");
    review_caps(review, json_get(node, "trial"), &rule->trial);
    review_caps(review, json_get(node, "total"), &rule->total);
    review_caps(review, json_get(node, "pool"), &rule->pool);
    review_hosts(review, rule->network);
    review_hosts(review, rule->providers);
}

static void review_folder(Review *review, const cJSON *folder) {
    const char *path = folder->valuestring;
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat status;
    if (!real || stat(real, &status) < 0)
        warn(review, folder, "%s: %m", path);
    else if (!same_text(real, path))
        warn(review, folder, "no link is followed to a shared folder; write %s", real);
    else if (!S_ISDIR(status.st_mode))
        warn(review, folder, "%s is not a folder", path);
    else if ((status.st_mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH))
        warn(review, folder,
             "trials can read only what everyone may; open %s with chmod o+rX, "
             "and close the folder above it",
             path);
}

void policy_review(const PolicyFile *file, Strings *warnings) {
    const Policy *policy = &file->policy;
    Review review = {.file = file, .warnings = warnings};
    size_t number = 0;
    JSON_EACH (rule, json_get(policy->document, "rules"))
        review_rule(&review, rule, ++number);
    if (!number)
        warn(&review, policy->document, "there are no rules, so everyone is refused");
    const cJSON *site = json_get(policy->document, "site");
    review_caps(&review, site, &policy->site);
    if (json_number(site, "trials", 0) > (double)policy->site.of[TRIALS])
        warn(&review, json_get(site, "trials"), "ids.blocks has room for only %s trials",
             amount_format(TRIALS, policy->site.of[TRIALS]).text);
    if (policy->retention < DAY)
        warn(&review, json_get(policy->document, "retention"),
             "this is less than a day; \"m\" stands for minutes, and six months are \"180d\"");
    JSON_EACH (folder, policy->shared)
        if (!same_text(folder->string, "comment") && !same_text(folder->string, "$schema"))
            review_folder(&review, folder);
    if (review.count > WARNINGS_MAX)
        strings_take(warnings,
                     format_text("%s: and %zu more", file->path, review.count - WARNINGS_MAX));
    map_free(&review.users);
    map_free(&review.groups);
}
