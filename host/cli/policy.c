/* `trialbox policy`: checking a policy, and what it means for one user. */
#include "cli/command.h"
#include "site/accounts.h"
#include "site/id_range.h"
#include "site/policy_lint.h"
#include "site/site.h"
#include "site/trials.h"
#include "util/json.h"

#include <inttypes.h>

static int run_check(const Arguments *arguments, Error *error) {
    const char *path = arguments->operands.count ? arguments->operands.items[0] : POLICY_PATH;
    AUTO_POLICY_FILE file = {};
    AUTO_STRINGS warnings = {};
    if (!policy_file_read(path, &file, error) || !id_range_check(&file, error))
        return -1;
    policy_lint(&file, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        text_print(stderr, "warning: %s\n", warnings.items[i]);
    size_t count = file.policy.rule_count;
    text_print(stdout, "%s is valid: %zu rule%s, digest %016" PRIx64 "\n", path, count,
               count == 1 ? "" : "s", file.policy.digest);
    return warnings.count && option_given(arguments, "strict");
}

static void print_line(const char *title, const char *text) {
    text_print(stdout, "%-12s%s\n", title, text);
}

static void print_amounts(const char *title, const Amounts *amounts, Resource first) {
    AUTO_BUFFER line = {};
    for (Resource resource = first; resource < RESOURCE_COUNT; resource++)
        if (amounts->of[resource] != UNLIMITED)
            buffer_printf(&line, "%s%s %s", line.length ? ", " : "", resource_names[resource],
                          amount_format(resource, amounts->of[resource]).text);
    print_line(title, line.length ? line.data : "no cap");
}

static void print_list(const char *title, const Site *site, const cJSON *list) {
    AUTO_BUFFER line = {};
    JSON_EACH (item, list) {
        buffer_printf(&line, "%s%s", line.length ? ", " : "", item->valuestring);
        if (list == site->rule->shared)
            buffer_printf(&line, " (%s)",
                          policy_shared_folder(site->policy, site->rule, item->valuestring));
    }
    print_line(title, line.length ? line.data : "none");
}

static void print_rule(const Site *site, const Identity *user, const PolicyFile *file) {
    const cJSON *account = rule_find_account(site->rule, user);
    AUTO_FREE char *place = policy_file_place(file, account);
    AUTO_BUFFER name = {};
    if (account)
        json_print(&name, account);
    text_print(stdout, "%-12s%zu, which names %s at %s\n", "rule", site->rule_number,
               buffer_text(&name), place);
}

static void print_grants(const Site *site, uid_t uid) {
    const Policy *policy = site->policy;
    const Rule *rule = site->rule;
    Amounts caps, defaults = {};
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        caps.of[resource] = site_trial_cap(site, resource);
    site_fill_limits(site, &defaults);
    print_amounts("trial", &caps, MEMORY);
    print_amounts("by default", &defaults, MEMORY);
    print_amounts("total", &rule->total, TRIALS);
    print_amounts("pool", &rule->pool, TRIALS);
    print_amounts("site", &policy->site, TRIALS);
    print_line("root", rule->root ? "allowed inside a trial" : "no");
    print_list("network", site, rule->network);
    print_list("providers", site, rule->providers);
    print_list("shared", site, rule->shared);
    AUTO_BUFFER store = {};
    buffer_printf(&store, "%s/%u", policy->store, uid);
    if (rule->store_size != UNLIMITED)
        buffer_printf(&store, ", up to %s (advisory without a file system quota)",
                      format_size(rule->store_size).text);
    print_line("store", store.data);
    print_line("retention", policy->retention == UNLIMITED
                                ? "not stated"
                                : format_duration(policy->retention).text);
    print_line("location", *policy->location ? policy->location : "not stated");
}

static int run_explain(const Arguments *arguments, Error *error) {
    AUTO_POLICY_FILE file = {};
    uid_t uid = getuid();
    if (!policy_file_read(option_text(arguments, "policy", POLICY_PATH), &file, error) ||
        (arguments->operands.count && !user_parse(arguments->operands.items[0], &uid, error)))
        return -1;
    AUTO(identity_free)
    Identity user = arguments->operands.count ? identity_of_user(uid) : identity_of_caller();
    Site site;
    text_print(stdout, "%-12s%s (uid %u)\n", "user", user_name(uid).text, uid);
    if (!site_for(&file.policy, &user, &site, error)) {
        print_line("refused", error->text);
        return 1;
    }
    print_rule(&site, &user, &file);
    print_grants(&site, uid);
    if (site_is_drained())
        print_line("drained", "new trials wait until the maintenance is over");
    return 0;
}

COMMAND(check) = {
    .name = "policy check",
    .operands = "[FILE]",
    .summary = "Check a site policy with the helper's own parser",
    .details = "With no FILE, it checks the installed one. It needs no privilege.",
    .group = GROUP_SITE,
    .options = (const Option[]){{"strict", nullptr, "exit with 1 on a warning too", 0}, {}},
    .run = run_check,
};

COMMAND(explain) = {
    .name = "policy explain",
    .operands = "[USER]",
    .summary = "Show what the policy grants you, or another user",
    .details = "It exits with 1 if the user would be refused.",
    .group = GROUP_SITE,
    .options = (const Option[]){{"policy", "FILE", "a policy other than the installed one", 0}, {}},
    .run = run_explain,
};
