/* The site policy: its parser, and which rule a user falls under. The host links this file too, so
 * what it explains is what the helper enforces. */
#pragma once

#include "strict.h"
#include "units.h"

#include <sys/types.h>

#define POLICY_PATH CONFIG_DIR "/policy.json"
#define DRAIN_PATH CONFIG_DIR "/drain"
#define POLICY_SIZE_MAX MIB
#define RULES_MAX 256

#define BLOCK_SIZE_IDS 65536
#define BLOCKS_MAX 4096
#define UNLIMITED UINT64_MAX

typedef enum { TRIALS, MEMORY, CPUS, PIDS, DISK, TIME, RESOURCE_COUNT } Resource;

extern const char *const resource_names[RESOURCE_COUNT];

/* Bytes, milliseconds or a count. */
typedef struct {
    uint64_t of[RESOURCE_COUNT];
} Amounts;

extern const Amounts no_caps;

typedef struct {
    const cJSON *users, *groups;               /* names and numbers */
    const cJSON *network, *providers, *shared; /* strings */
    Amounts trial, total, pool;
    uint64_t store_size;
    bool root;
} Rule;

/* Strings and lists point into `document`. A list that was left out is nullptr. */
typedef struct {
    cJSON *document;
    uint64_t digest; /* FNV-1a of the text: it tells versions apart in logs, and proves nothing */
    uint64_t version, retention;
    uint64_t first_id, blocks; /* block 0 holds the keepers' ids; slot N gets block N + 1 */
    const char *location, *store, *cgroup;
    const cJSON *jobs, *shared;
    Amounts site;
    Rule rules[RULES_MAX];
    size_t rule_count;
} Policy;

typedef enum {
    KEY_COUNT,
    KEY_SIZE,
    KEY_DURATION,
    KEY_FLAG,
    KEY_TEXT,
    KEY_PATH,
    KEY_STRINGS,
    KEY_ACCOUNTS,
    KEY_PATHS,
    KEY_FOLDERS,
    KEY_OBJECT,
    KEY_RULES,
} KeyKind;

typedef struct Key {
    const char *name;
    KeyKind kind;
    size_t offset;
    const struct Key *keys; /* of an object, or of each rule */
} Key;

extern const Key policy_keys[];

typedef struct {
    uid_t uid;
    gid_t gid;
    const gid_t *groups;
    size_t group_count;
} Identity;

/* `text` is followed by a NUL. The caller deletes `policy->document`, even after a fault. */
bool policy_parse(const char *text, size_t length, Policy *policy, JsonFault *fault);

/* These three look names up. When they find nothing, errno is 0 unless the name service failed. */

/* An account is a number, written with quotes or without, or else a name. */
bool account_find(const cJSON *account, bool group, uint64_t *id);
/* The entry of the rule that names the user or one of their groups, or nullptr. */
const cJSON *rule_find_account(const Rule *rule, const Identity *user);
/* The first rule that has one, or nullptr. */
const Rule *policy_find_rule(const Policy *policy, const Identity *user);

/* The host path of a shared folder that the rule grants, or nullptr. */
const char *policy_shared_folder(const Policy *policy, const Rule *rule, const char *name);

/* True for "a/b"; false for "", "/a", "a/", "a//b", "." and "a/../b". */
bool is_plain_relative(const char *path);
