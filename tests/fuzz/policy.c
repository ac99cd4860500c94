/* The policy's text. What is accepted must be safe for the helper to act on. */
#include "policy.h"
#include "fuzz.h"

static void check_path(const char *path) {
    REQUIRE(*path == '/' && stays_beneath(path + 1));
}

static void check(const Policy *policy) {
    const cJSON *item;
    REQUIRE(policy->rule_count <= RULES_MAX);
    REQUIRE(policy->blocks >= 2 && policy->blocks <= BLOCKS_MAX);
    REQUIRE(policy->first_id >= BLOCK_SIZE_IDS);
    REQUIRE(policy->first_id + policy->blocks * BLOCK_SIZE_IDS <= INT32_MAX);
    check_path(policy->store);
    check_path(policy->cgroup);
    cJSON_ArrayForEach (item, policy->jobs)
        check_path(item->valuestring);
    for (const Rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
        REQUIRE(rule->users || rule->groups);
        cJSON_ArrayForEach (item, rule->shared) {
            const char *path = policy_shared_folder(policy, rule, item->valuestring);
            if (path)
                check_path(path);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Policy policy;
    JsonFault fault;
    AUTO_FREE char *text = memcpy(allocate(size + 1, 1), data, size);
    if (policy_parse(text, size, &policy, &fault))
        check(&policy);
    else
        REQUIRE(fault.why != nullptr);
    cJSON_Delete(policy.document);
    return 0;
}
