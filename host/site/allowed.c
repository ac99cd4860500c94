#include "site/allowed.h"

#include "util/hosts.h"

bool access_check_policy(const Site *site, const char *list, const cJSON *patterns,
                         const char *wanted, Error *error) {
    Host host, pattern;
    bool is_host = host_parse_pattern(wanted, &host);
    AUTO_BUFFER allowed = {};
    JSON_EACH (entry, patterns) {
        const char *text = entry->valuestring;
        if (same_text(text, "*") || same_text(text, wanted) ||
            (is_host && host_parse_pattern(text, &pattern) && host_covers(&pattern, &host)))
            return true;
        buffer_printf(&allowed, "%s%s", allowed.length ? ", " : "only ", text);
    }
    site_log_refusal(site->policy, "", "the policy does not allow that host");
    return fail(error, "this site does not allow %s: \"%s\" in rule %zu of the policy has %s",
                wanted, list, site->rule_number, allowed.length ? allowed.data : "nothing");
}

bool access_check_host(const Site *site, const char *pattern, Error *error) {
    return host_parse_pattern(pattern, &(Host){})
               ? access_check_policy(site, "network", site->rule->network, pattern, error)
               : fail(error, "\"%s\" is not a host such as \"example.org\"", pattern);
}

bool access_check_hosts(const Site *site, const Strings *patterns, Error *error) {
    for (size_t i = 0; i < patterns->count; i++)
        if (!access_check_host(site, patterns->items[i], error))
            return false;
    return true;
}
