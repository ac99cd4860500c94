#include "site/site.h"

#include "site/accounts.h"
#include "site/policy_file.h"
#include "util/files.h"
#include "util/json.h"

#include <inttypes.h>
#include <syslog.h>

static const Amounts defaults = {{1, 2 * GIB, 1, 1024, 2 * GIB, 30 * MINUTE}};
const Amounts site_floors = {{1, 8 * MIB, 1, 2, MIB, 1}};

void site_log_refusal(const Policy *policy, const char *asked, const char *why) {
    openlog("trialbox", LOG_PID, LOG_AUTHPRIV);
    syslog(LOG_NOTICE, "uid=%u %spolicy=%016" PRIx64 " refused: %s", getuid(), asked,
           policy->digest, why);
    closelog();
}

bool site_for(const Policy *policy, const Identity *user, Site *site, Error *error) {
    const Rule *rule = policy_find_rule(policy, user);
    *site = (Site){policy, rule, rule ? (size_t)(rule - policy->rules) + 1 : 0, no_caps};
    if (!rule && errno)
        return fail_errno(error, "the name service failed on a name in the policy");
    return rule || fail(error,
                        "no rule of the policy names uid %u or one of its groups; "
                        "an admin can add one to " POLICY_PATH,
                        user->uid);
}

const Site *site_load(Error *error) {
    static PolicyFile file;
    static Site site;
    if (site.rule)
        return &site;
    policy_file_free(&file);
    if (!policy_file_read(POLICY_PATH, &file, error)) {
        site_log_refusal(&file.policy, "", "the policy is not valid");
        return nullptr;
    }
    AUTO(identity_free) Identity caller = identity_of_caller();
    if (site_for(&file.policy, &caller, &site, error)) {
        site.job = job_allocation();
        return &site;
    }
    site_log_refusal(&file.policy, "", error->text);
    return nullptr;
}

bool site_is_in_job(void) {
    const Site *site = site_load(IGNORED);
    return site && (site->job.of[CPUS] != UNLIMITED || cJSON_GetArraySize(site->policy->jobs));
}

uint64_t site_total_cap(const Site *site, Resource resource) {
    return smaller(smaller(site->rule->total.of[resource], site->rule->pool.of[resource]),
                   smaller(site->policy->site.of[resource], site->job.of[resource]));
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
    if (cap == site->job.of[resource])
        return fail(error, "%s is over the %s that this Slurm job has for trials",
                    amount_format(resource, amount).text, amount_format(resource, cap).text);
    const Rule *rule = site->rule;
    const char *scope = cap == rule->trial.of[resource]   ? "trial"
                        : cap == rule->total.of[resource] ? "total"
                        : cap == rule->pool.of[resource]  ? "pool"
                                                          : "site";
    AUTO_FREE char *asked = format_text("%s=%" PRIu64 " ", resource_names[resource], amount);
    AUTO_FREE char *why = format_text("over the cap %s.%s", scope, resource_names[resource]);
    site_log_refusal(site->policy, asked, why);
    return fail(error, "%s is over this site's cap of %s (%s.%s for rule %zu of the policy)",
                amount_format(resource, amount).text, amount_format(resource, cap).text, scope,
                resource_names[resource], site->rule_number);
}

bool site_check_root(const Site *site, Error *error) {
    if (site->rule->root)
        return true;
    site_log_refusal(site->policy, "root=1 ", "the policy does not grant root");
    return fail(error, "this site does not let you be root in a sandbox (rule %zu of the policy)",
                site->rule_number);
}

char *site_shared_path(const Site *site, const char *name, Error *error) {
    AUTO_FREE char *top = format_text("%.*s", (int)strcspn(name, "/"), name);
    const char *path = policy_shared_folder(site->policy, site->rule, top);
    if (path && is_plain_relative(name)) {
        /* It is opened as the caller, so that this error precedes any trial. */
        AUTO_FREE char *whole = format_text("%s%s", path, name + strlen(top));
        AUTO_CLOSE int folder = open(whole, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return folder >= 0
                   ? copy_text(whole)
                   : fail_errno_as(nullptr, error, "can't open the shared folder %s", whole);
    }
    site_log_refusal(site->policy, "", "the policy does not grant that shared folder");
    Suggestion suggestion = {.word = top};
    JSON_EACH (granted, site->rule->shared)
        suggestion_consider(&suggestion, granted->valuestring);
    if (path)
        return fail_as(nullptr, error, "\"%s\" must be a plain path, with no \"..\"", name);
    return fail_as(nullptr, error, "rule %zu of the policy grants no shared folder \"%s\"%s",
                   site->rule_number, top, suggestion_phrase(&suggestion).text);
}

bool amount_parse(Resource resource, const char *text, uint64_t *amount, Error *error) {
    if (resource == TIME && !parse_duration(text, amount))
        return fail(error, "\"%s\" is not a time such as \"90s\", \"10m\" or \"1h30m\"", text);
    if ((resource == MEMORY || resource == DISK) && !parse_size(text, amount))
        return fail(error, "\"%s\" is not a size such as \"512M\" or \"2G\"", text);
    if (resource != TIME && resource != MEMORY && resource != DISK && !parse_count(text, amount))
        return fail(error, "\"%s\" is not a whole number", text);
    return *amount >= site_floors.of[resource] ||
           fail(error, "%s is too little; the least is %s", text,
                amount_format(resource, site_floors.of[resource]).text);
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
