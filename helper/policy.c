#include "policy.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

#define AMOUNT(resource) offsetof(Amounts, of[resource])

const char *const resource_names[] = {"trials", "memory", "cpus", "pids", "disk", "time"};

static const Key trial_keys[] = {
    {"memory", KEY_SIZE, AMOUNT(MEMORY), nullptr}, {"cpus", KEY_COUNT, AMOUNT(CPUS), nullptr},
    {"pids", KEY_COUNT, AMOUNT(PIDS), nullptr},    {"disk", KEY_SIZE, AMOUNT(DISK), nullptr},
    {"time", KEY_DURATION, AMOUNT(TIME), nullptr}, {},
};

static const Key total_keys[] = {
    {"trials", KEY_COUNT, AMOUNT(TRIALS), nullptr},
    {"memory", KEY_SIZE, AMOUNT(MEMORY), nullptr},
    {"cpus", KEY_COUNT, AMOUNT(CPUS), nullptr},
    {"disk", KEY_SIZE, AMOUNT(DISK), nullptr},
    {},
};

static const Key rule_keys[] = {
    {"users", KEY_ACCOUNTS, offsetof(Rule, users), nullptr},
    {"groups", KEY_ACCOUNTS, offsetof(Rule, groups), nullptr},
    {"trial", KEY_OBJECT, offsetof(Rule, trial), trial_keys},
    {"total", KEY_OBJECT, offsetof(Rule, total), total_keys},
    {"pool", KEY_OBJECT, offsetof(Rule, pool), total_keys},
    {"root", KEY_FLAG, offsetof(Rule, root), nullptr},
    {"network", KEY_STRINGS, offsetof(Rule, network), nullptr},
    {"providers", KEY_STRINGS, offsetof(Rule, providers), nullptr},
    {"shared", KEY_STRINGS, offsetof(Rule, shared), nullptr},
    {"store_size", KEY_SIZE, offsetof(Rule, store_size), nullptr},
    {},
};

static const Key id_keys[] = {
    {"first", KEY_COUNT, offsetof(Policy, first_id), nullptr},
    {"blocks", KEY_COUNT, offsetof(Policy, blocks), nullptr},
    {},
};

const Key policy_keys[] = {
    {"version", KEY_COUNT, offsetof(Policy, version), nullptr},
    {"location", KEY_TEXT, offsetof(Policy, location), nullptr},
    {"site", KEY_OBJECT, offsetof(Policy, site), total_keys},
    {"rules", KEY_RULES, 0, rule_keys},
    {"ids", KEY_OBJECT, 0, id_keys},
    {"store", KEY_PATH, offsetof(Policy, store), nullptr},
    {"retention", KEY_DURATION, offsetof(Policy, retention), nullptr},
    {"shared", KEY_FOLDERS, offsetof(Policy, shared), nullptr},
    {"cgroup", KEY_PATH, offsetof(Policy, cgroup), nullptr},
    {"jobs", KEY_PATHS, offsetof(Policy, jobs), nullptr},
    {},
};

const Amounts no_caps = {{UNLIMITED, UNLIMITED, UNLIMITED, UNLIMITED, UNLIMITED, UNLIMITED}};
static const Amounts trial_caps = {{1, 4 * GIB, 2, 1024, 16 * GIB, 2 * HOUR}};

bool is_plain_relative(const char *path) {
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") >= length)
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

static bool require(bool sound, const cJSON *node, const char *why, JsonFault *fault) {
    if (!sound)
        *fault = (JsonFault){.why = why, .node = node};
    return sound;
}

static bool is_count(const cJSON *node) {
    return cJSON_IsNumber(node) && node->valuedouble >= 0 &&
           node->valuedouble <= (double)AMOUNT_MAX &&
           node->valuedouble == (double)(uint64_t)node->valuedouble;
}

static bool is_text(const cJSON *node) {
    return cJSON_IsString(node) && *node->valuestring;
}

static bool is_account(const cJSON *node) {
    return is_text(node) || is_count(node);
}

static bool is_path(const cJSON *node) {
    return is_text(node) && *node->valuestring == '/' && is_plain_relative(node->valuestring + 1);
}

static bool is_comment(const cJSON *node) {
    return strcmp(node->string, "comment") == 0 || strcmp(node->string, "$schema") == 0;
}

static bool is_folder(const cJSON *node) {
    return is_comment(node) ||
           (is_path(node) && is_plain_relative(node->string) && !strchr(node->string, '/'));
}

static bool read_list(const cJSON *node, bool (*is_item)(const cJSON *), const char *why,
                      const cJSON **list, JsonFault *fault) {
    *list = node;
    for (const cJSON *item = node->child; item; item = item->next)
        if (!require(is_item(item), item, why, fault))
            return false;
    return true;
}

static bool read_object(const cJSON *node, const Key *keys, void *target, JsonFault *fault);

static bool read_rules(const cJSON *node, Policy *policy, JsonFault *fault) {
    for (const cJSON *item = node->child; item; item = item->next) {
        if (!require(policy->rule_count < RULES_MAX, item, "more than 256 rules", fault))
            return false;
        Rule *rule = &policy->rules[policy->rule_count++];
        *rule =
            (Rule){.trial = trial_caps, .total = no_caps, .pool = no_caps, .store_size = UNLIMITED};
        if (!read_object(item, rule_keys, rule, fault) ||
            !require(rule->users || rule->groups, item, "names no users and no groups", fault))
            return false;
    }
    return true;
}

static bool read_value(const cJSON *node, const Key *key, void *target, JsonFault *fault) {
    static const char *const path = "must be an absolute path, with no \"..\" and no final slash";
    switch (key->kind) {
    case KEY_COUNT:
        *(uint64_t *)target = is_count(node) ? (uint64_t)node->valuedouble : 0;
        return require(is_count(node), node, "must be a whole number", fault);
    case KEY_SIZE:
        return require(is_text(node) && parse_size(node->valuestring, target), node,
                       "must be a size such as \"4G\"", fault);
    case KEY_DURATION:
        return require(is_text(node) && parse_duration(node->valuestring, target), node,
                       "must be a time such as \"2h\"", fault);
    case KEY_FLAG:
        *(bool *)target = cJSON_IsTrue(node);
        return require(cJSON_IsBool(node), node, "must be true or false", fault);
    case KEY_TEXT:
        *(const char **)target = node->valuestring;
        return require(cJSON_IsString(node), node, "must be a string", fault);
    case KEY_PATH:
        *(const char **)target = node->valuestring;
        return require(is_path(node), node, path, fault);
    case KEY_FOLDERS:
        return require(cJSON_IsObject(node), node, "must be an object", fault) &&
               read_list(node, is_folder, "must map a name to an absolute path", target, fault);
    case KEY_OBJECT:
        return read_object(node, key->keys, target, fault);
    default:
        break;
    }
    if (!require(cJSON_IsArray(node), node, "must be a list", fault))
        return false;
    if (key->kind == KEY_RULES)
        return read_rules(node, target, fault);
    if (key->kind == KEY_PATHS)
        return read_list(node, is_path, path, target, fault);
    if (key->kind == KEY_ACCOUNTS)
        return read_list(node, is_account, "must be a name or a number", target, fault);
    return read_list(node, is_text, "must be a string", target, fault);
}

static bool read_object(const cJSON *node, const Key *keys, void *target, JsonFault *fault) {
    if (!require(cJSON_IsObject(node), node, "must be an object", fault))
        return false;
    for (const cJSON *member = node->child; member; member = member->next) {
        const Key *key = keys;
        while (key->name && strcmp(key->name, member->string) != 0)
            key++;
        if (!require(key->name || is_comment(member), member, "unknown key", fault))
            return false;
        if (key->name && !read_value(member, key, (char *)target + key->offset, fault))
            return false;
    }
    return true;
}

static bool check_whole(const Policy *policy, JsonFault *fault) {
    const cJSON *ids = cJSON_GetObjectItemCaseSensitive(policy->document, "ids");
    return require(policy->version == 1, policy->document, "\"version\" must be 1", fault) &&
           require(policy->blocks >= 2 && policy->blocks <= BLOCKS_MAX, ids,
                   "\"blocks\" must be from 2 to 4096", fault) &&
           require(policy->first_id >= BLOCK_SIZE_IDS &&
                       policy->first_id + policy->blocks * BLOCK_SIZE_IDS <= INT32_MAX,
                   ids, "the range must lie between 65536 and 2147483647", fault);
}

bool policy_parse(const char *text, size_t length, Policy *policy, JsonFault *fault) {
    *policy = (Policy){.digest = UINT64_C(0xcbf29ce484222325),
                       .retention = UNLIMITED,
                       .first_id = 0x78000000,
                       .blocks = 2000,
                       .location = "",
                       .store = STORE_DIR,
                       .cgroup = "/system.slice/trialbox.service",
                       .site = no_caps};
    *fault = (JsonFault){.why = "larger than 1 MiB"};
    if (length > POLICY_SIZE_MAX)
        return false;
    for (size_t i = 0; i < length; i++)
        policy->digest = (policy->digest ^ (unsigned char)text[i]) * UINT64_C(0x100000001b3);
    policy->document = strict_parse(text, length, fault);
    if (fault->why || !read_object(policy->document, policy_keys, policy, fault))
        return false;
    /* A waiting user's place is a slot too, so trials may never fill them all. */
    uint64_t slots = policy->blocks - 1, usable = slots - slots / 8;
    if (policy->site.of[TRIALS] > usable)
        policy->site.of[TRIALS] = usable;
    return check_whole(policy, fault);
}

bool account_find(const cJSON *account, bool group, uint64_t *id) {
    *id = (uint64_t)account->valuedouble;
    if (cJSON_IsNumber(account) || parse_count(account->valuestring, id))
        return true;
    errno = 0;
    const struct passwd *user = group ? nullptr : getpwnam(account->valuestring);
    const struct group *entry = group ? getgrnam(account->valuestring) : nullptr;
    *id = user ? user->pw_uid : entry ? entry->gr_gid : 0;
    if (errno == ENOENT || errno == ESRCH)
        errno = 0;
    return user || entry;
}

static bool has_id(const Identity *user, bool group, uint64_t id) {
    for (size_t i = 0; group && i < user->group_count; i++)
        if (user->groups[i] == id)
            return true;
    return (group ? user->gid : user->uid) == id;
}

const cJSON *rule_find_account(const Rule *rule, const Identity *user) {
    const cJSON *lists[] = {rule->users, rule->groups}, *account;
    int failure = 0;
    uint64_t id;
    for (int group = 0; group < 2; group++)
        cJSON_ArrayForEach (account, lists[group]) {
            if (!account_find(account, group, &id))
                failure = errno ? errno : failure;
            else if (has_id(user, group, id))
                return account;
        }
    errno = failure;
    return nullptr;
}

/* A failed look-up may have hidden the user's own rule, and a later one may grant more. */
const Rule *policy_find_rule(const Policy *policy, const Identity *user) {
    errno = 0;
    for (const Rule *rule = policy->rules; !errno && rule < policy->rules + policy->rule_count;
         rule++)
        if (rule_find_account(rule, user))
            return rule;
    return nullptr;
}

const char *policy_shared_folder(const Policy *policy, const Rule *rule, const char *name) {
    const cJSON *folder = cJSON_GetObjectItemCaseSensitive(policy->shared, name);
    const cJSON *granted;
    cJSON_ArrayForEach (granted, rule->shared)
        if (folder && !is_comment(folder) && strcmp(granted->valuestring, name) == 0)
            return folder->valuestring;
    return nullptr;
}
