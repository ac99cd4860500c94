#include "site/site.h"

#include "base/files.h"
#include "site/policy_file.h"

#include <inttypes.h>
#include <limits.h>

static const Amounts defaults = {{1, 2 * GIB, 1, 1024, 2 * GIB, 30 * MINUTE}};
/* Below these, init itself would not fit. */
static const Amounts floors = {{1, 8 * MIB, 1, 2, MIB, 1}};

const Site *site_load(Error *error) {
    static Policy policy;
    static Site site;
    if (site.rule)
        return &site;
    if (!policy_read_file(POLICY_PATH, &policy, error))
        return NULL;
    AUTO_FREE gid_t *groups = reallocate(NULL, NGROUPS_MAX * sizeof *groups);
    int count = getgroups(NGROUPS_MAX, groups);
    Identity caller = {getuid(), getgid(), groups, count < 0 ? 0 : (size_t)count};
    const Rule *rule = policy_find_rule(&policy, &caller);
    if (!rule) {
        error_set(error,
                  "no rule of the policy names you (uid %u) or one of your groups; "
                  "an admin can add one to " POLICY_PATH,
                  caller.uid);
        return NULL;
    }
    site = (Site){&policy, rule, (size_t)(rule - policy.rules) + 1};
    return &site;
}

uint64_t site_total_cap(const Site *site, Resource resource) {
    return smaller(smaller(site->rule->total.of[resource], site->rule->pool.of[resource]),
                   site->policy->site.of[resource]);
}

uint64_t site_trial_cap(const Site *site, Resource resource) {
    return smaller(site->rule->trial.of[resource], site_total_cap(site, resource));
}

void site_fill_limits(const Site *site, Amounts *limits) {
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        if (!limits->of[resource])
            limits->of[resource] = smaller(defaults.of[resource], site_trial_cap(site, resource));
}

bool site_check_limit(const Site *site, Resource resource, uint64_t amount, Error *error) {
    uint64_t cap = site_trial_cap(site, resource);
    if (amount <= cap)
        return true;
    const Rule *rule = site->rule;
    const char *scope = cap == rule->trial.of[resource]   ? "trial"
                        : cap == rule->total.of[resource] ? "total"
                        : cap == rule->pool.of[resource]  ? "pool"
                                                          : "site";
    return fail(error, "%s is over this site's cap of %s (%s.%s for rule %zu of the policy)",
                amount_format(resource, amount).text, amount_format(resource, cap).text, scope,
                resource_names[resource], site->rule_number);
}

bool site_check_root(const Site *site, Error *error) {
    return site->rule->root ||
           fail(error, "this site does not let you be root in a sandbox (rule %zu of the policy)",
                site->rule_number);
}

char *site_shared_path(const Site *site, const char *name, Error *error) {
    AUTO_FREE char *top = format_text("%.*s", (int)strcspn(name, "/"), name);
    const char *path = policy_shared_folder(site->policy, site->rule, top);
    if (path && is_plain_relative(name))
        return format_text("%s%s", path, name + strlen(top));
    Suggestion suggestion = {.word = top};
    const cJSON *granted;
    cJSON_ArrayForEach (granted, site->rule->shared)
        suggestion_consider(&suggestion, granted->valuestring);
    if (path)
        error_set(error, "\"%s\" must be a plain path, with no \"..\"", name);
    else
        error_set(error, "rule %zu of the policy grants no shared folder \"%s\"%s",
                  site->rule_number, top, suggestion_phrase(&suggestion).text);
    return NULL;
}

bool amount_parse(Resource resource, const char *text, uint64_t *amount, Error *error) {
    if (resource == TIME && !parse_duration(text, amount))
        return fail(error, "\"%s\" is not a time such as \"90s\", \"10m\" or \"1h30m\"", text);
    if ((resource == MEMORY || resource == DISK) && !parse_size(text, amount))
        return fail(error, "\"%s\" is not a size such as \"512M\" or \"2G\"", text);
    if (resource != TIME && resource != MEMORY && resource != DISK && !parse_count(text, amount))
        return fail(error, "\"%s\" is not a whole number", text);
    return *amount >= floors.of[resource] ||
           fail(error, "%s is too little; the least is %s", text,
                amount_format(resource, floors.of[resource]).text);
}

Phrase amount_format(Resource resource, uint64_t amount) {
    Phrase phrase;
    if (resource == TIME)
        return format_duration(amount);
    if (resource == MEMORY || resource == DISK)
        return format_size(amount);
    snprintf(phrase.text, sizeof phrase.text, "%" PRIu64, amount);
    return phrase;
}
