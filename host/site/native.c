#include "site/native.h"

#include "site/accounts.h"
#include "site/site.h"
#include "site/store_size.h"
#include "site/trials.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <time.h>

static cJSON *fail_with_errno(Error *error) {
    return fail_as(nullptr, error, "%m");
}

/* The machine. */

static cJSON *describe_process(void *, const cJSON *, Error *) {
    struct utsname system;
    uname(&system);
    cJSON *process = cJSON_CreateObject();
    json_set_number(process, "uid", getuid());
    cJSON_AddBoolToObject(process, "no_new_privs", prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1);
    json_set_text(process, "kernel", system.release);
    json_set_text(process, "program_dir", PROGRAM_DIR);
    json_set_text(process, "state_dir", STATE_DIR);
    json_set_text(process, "helper", HELPER_PATH);
    json_set_text(process, "policy", POLICY_PATH);
    json_set_text(process, "drain", DRAIN_PATH);
    return process;
}

static cJSON *missing_calls(void *, const cJSON *, Error *) {
    static const struct {
        const char *name;
        long number;
    } calls[] = {{"clone3", SYS_clone3},   {"close_range", SYS_close_range},
                 {"fsopen", SYS_fsopen},   {"mount_setattr", SYS_mount_setattr},
                 {"openat2", SYS_openat2}, {"pidfd_open", SYS_pidfd_open},
                 {"seccomp", SYS_seccomp}};
    cJSON *missing = cJSON_CreateArray();
    /* Each refuses these arguments, so none does anything. */
    for (size_t i = 0; i < LENGTH(calls); i++)
        if (syscall(calls[i].number, -1L, 0L, -1L, 0L, 0L) < 0 && errno == ENOSYS)
            json_append_once(missing, calls[i].name);
    return missing;
}

static cJSON *describe_file(const struct stat *status) {
    cJSON *file = cJSON_CreateObject();
    json_set_text(file, "kind",
                  S_ISDIR(status->st_mode)    ? "folder"
                  : S_ISLNK(status->st_mode)  ? "link"
                  : S_ISSOCK(status->st_mode) ? "socket"
                  : S_ISCHR(status->st_mode)  ? "device"
                                              : "other");
    json_set_number(file, "mode", status->st_mode & ALLPERMS);
    json_set_number(file, "uid", status->st_uid);
    return file;
}

static cJSON *stat_path(void *, const cJSON *path, Error *error) {
    struct stat status;
    return stat(json_as_text(path), &status) < 0 ? fail_with_errno(error) : describe_file(&status);
}

static cJSON *lstat_path(void *, const cJSON *path, Error *error) {
    struct stat status;
    return lstat(json_as_text(path), &status) < 0 ? fail_with_errno(error) : describe_file(&status);
}

cJSON *real_path(void *, const cJSON *path, Error *error) {
    AUTO_FREE char *real = realpath(json_as_text(path), nullptr);
    return real ? cJSON_CreateString(real) : fail_with_errno(error);
}

static cJSON *describe_file_system(void *, const cJSON *path, Error *error) {
    struct statfs status;
    if (statfs(json_as_text(path), &status) < 0)
        return fail_with_errno(error);
    cJSON *system = cJSON_CreateObject();
    json_set_number(system, "magic", (uint32_t)status.f_type);
    json_set_number(system, "free", (double)status.f_bavail * (double)status.f_frsize);
    cJSON_AddBoolToObject(system, "read_only", status.f_flags & ST_RDONLY);
    cJSON_AddBoolToObject(system, "bars_setuid", status.f_flags & (ST_NOSUID | ST_NOEXEC));
    return system;
}

cJSON *list_folder(void *, const cJSON *path, Error *error) {
    AUTO_CLOSE int folder = open(json_as_text(path), FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    return folder < 0 || folder_list(folder, &names, error) ? json_new_strings(&names) : nullptr;
}

static cJSON *measure_store(void *, const cJSON *path, Error *) {
    return cJSON_CreateNumber((double)store_size_of(json_as_text(path)));
}

static cJSON *replace_file(void *, const cJSON *file, Error *error) {
    const char *text = json_text(file, "text", "");
    return native_done(file_replace(json_text(file, "path", ""), text, strlen(text), error));
}

static cJSON *run_program(void *, const cJSON *given, Error *error) {
    AUTO_STRINGS argv = json_strings(json_get(given, "argv"));
    AUTO(process_result_free) ProcessResult result = {};
    if (!process_capture(&(Program){.argv = (const char *const *)argv.items}, nullptr,
                         clock_now() + json_count(given, "timeout"), &result, error))
        return nullptr;
    cJSON *ended = cJSON_CreateObject();
    json_set_number(ended, "status", result.status);
    json_set_text(ended, "errors", buffer_text(&result.errors));
    return ended;
}

static cJSON *sleep_for(void *, const cJSON *milliseconds, Error *) {
    fiber_wait(clock_now() + (uint64_t)milliseconds->valueint);
    return cJSON_CreateNumber((double)clock_now());
}

/* Accounts. */

static cJSON *find_account(const cJSON *account, bool group, Error *error) {
    uint64_t id;
    if (account_find(account, group, &id))
        return cJSON_CreateNumber((double)id);
    return errno ? fail_with_errno(error) : cJSON_CreateFalse();
}

static cJSON *find_user(void *, const cJSON *account, Error *error) {
    return find_account(account, false, error);
}

static cJSON *find_group(void *, const cJSON *account, Error *error) {
    return find_account(account, true, error);
}

static cJSON *parse_user(void *, const cJSON *text, Error *error) {
    uid_t uid;
    return user_parse(json_as_text(text), &uid, error) ? cJSON_CreateNumber(uid) : nullptr;
}

static uid_t id_in(const cJSON *number) {
    return (uid_t)(uint64_t)number->valuedouble;
}

static cJSON *name_user(void *, const cJSON *uid, Error *) {
    return cJSON_CreateString(user_name(id_in(uid)).text);
}

static cJSON *list_groups(void *, const cJSON *uid, Error *) {
    AUTO(identity_free) Identity user = identity_of_user(id_in(uid));
    cJSON *groups = cJSON_CreateArray();
    for (size_t i = 0; i < user.group_count; i++)
        cJSON_AddItemToArray(groups, cJSON_CreateNumber(user.groups[i]));
    return groups;
}

static cJSON *list_members(void *, const cJSON *gid, Error *) {
    const struct group *group = getgrgid(id_in(gid));
    cJSON *members = cJSON_CreateArray();
    for (size_t i = 0; group && group->gr_mem[i]; i++)
        cJSON_AddItemToArray(members, cJSON_CreateString(group->gr_mem[i]));
    return members;
}

static cJSON *add_account(cJSON *accounts, const char *name, gid_t gid) {
    cJSON *account = json_append_object(accounts);
    json_set_text(account, "name", name);
    json_set_number(account, "gid", gid);
    return account;
}

static cJSON *list_accounts(void *, const cJSON *, Error *) {
    cJSON *accounts = cJSON_CreateArray();
    setpwent();
    for (const struct passwd *user; (user = getpwent());)
        json_set_number(add_account(accounts, user->pw_name, user->pw_gid), "uid", user->pw_uid);
    endpwent();
    setgrent();
    for (const struct group *group; (group = getgrent());)
        add_account(accounts, group->gr_name, group->gr_gid);
    endgrent();
    return accounts;
}

/* The policy. */

static void set_cap(cJSON *object, const char *key, uint64_t cap) {
    if (cap != UNLIMITED)
        json_set_number(object, key, (double)cap);
}

static void set_amounts(cJSON *object, const char *key, const Amounts *amounts) {
    cJSON *members = cJSON_AddObjectToObject(object, key);
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        set_cap(members, resource_names[resource], amounts->of[resource]);
}

static cJSON *read_policy(void *context, const cJSON *path, Error *error) {
    PolicyFile *file = context;
    const Policy *policy = &file->policy;
    policy_file_free(file);
    if (!policy_file_read(json_as_text(path), file, error))
        return nullptr;
    AUTO_FREE char *digest = format_text("%016" PRIx64, policy->digest);
    cJSON *read = cJSON_CreateObject(), *rules = json_list_at(read, "rules");
    json_set_copy(read, "written", policy->document);
    json_set_text(read, "digest", digest);
    json_set_text(read, "location", policy->location);
    json_set_text(read, "store", policy->store);
    json_set_text(read, "cgroup", policy->cgroup);
    json_set_number(read, "first_id", (double)policy->first_id);
    json_set_number(read, "id_count", (double)policy->blocks * BLOCK_SIZE_IDS);
    set_cap(read, "retention", policy->retention);
    set_amounts(read, "site", &policy->site);
    set_amounts(read, "floors", &site_floors);
    for (const Rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
        cJSON *caps = json_append_object(rules);
        set_amounts(caps, "trial", &rule->trial);
        set_amounts(caps, "total", &rule->total);
        set_amounts(caps, "pool", &rule->pool);
        set_cap(caps, "store_size", rule->store_size);
    }
    return read;
}

static cJSON *describe_place(const PolicyFile *file, const cJSON *node) {
    AUTO_FREE char *place = policy_file_place(file, node);
    return cJSON_CreateString(place);
}

static cJSON *find_place(void *context, const cJSON *keys, Error *) {
    const PolicyFile *file = context;
    const cJSON *node = file->policy.document;
    JSON_EACH (key, keys)
        node = cJSON_IsString(key) ? json_get(node, key->valuestring)
                                   : cJSON_GetArrayItem(node, key->valueint - 1);
    return describe_place(file, node);
}

static cJSON *find_grant(void *context, const cJSON *uid, Error *error) {
    const PolicyFile *file = context;
    AUTO(identity_free)
    Identity user = cJSON_IsNumber(uid) ? identity_of_user(id_in(uid)) : identity_of_caller();
    Site site;
    if (!site_for(&file->policy, &user, &site, error))
        return nullptr;
    Amounts trial, total, defaults = {};
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        trial.of[resource] = site_trial_cap(&site, resource);
        total.of[resource] = site_total_cap(&site, resource);
    }
    site_fill_limits(&site, &defaults);
    const cJSON *account = rule_find_account(site.rule, &user);
    cJSON *grant = cJSON_CreateObject();
    json_set_number(grant, "rule", (double)site.rule_number);
    json_set_copy(grant, "account", account);
    json_set(grant, "place", describe_place(file, account));
    set_amounts(grant, "trial", &trial);
    set_amounts(grant, "total", &total);
    set_amounts(grant, "defaults", &defaults);
    return grant;
}

/* The ledger. */

static double seconds_since(uint64_t then) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    uint64_t now = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec / 1000000;
    return (double)(now - smaller(now, then)) / SECOND;
}

static void describe_record(const Record *record, cJSON *slot) {
    bool waits = record->state == SLOT_WAITING;
    json_set_number(slot, "uid", record->uid);
    json_set_number(slot, "pid", record->host);
    json_set_number(slot, "asked", (double)record->asked);
    json_set_number(slot, "seconds", seconds_since(waits ? record->since : record->asked));
    set_amounts(slot, "amounts", &record->amounts);
    if (waits)
        json_set_text(slot, "waits_for", record->waits_for == SCOPE_POOL ? "pool" : "site");
    if (record->keeper) {
        json_set_number(slot, "id", record->keeper);
        json_set_number(slot, "first_id", record->first_id);
        json_set_number(slot, "last_id", record->first_id + BLOCK_SIZE_IDS - 1);
    }
}

static cJSON *list_slots(void *, const cJSON *, Error *error) {
    AUTO_RECORDS records = {};
    if (!records_read(&records, error))
        return nullptr;
    cJSON *slots = cJSON_CreateArray();
    for (size_t i = 0; i < records.count; i++)
        describe_record(&records.items[i], json_append_object(slots));
    return slots;
}

static cJSON *kill_trial(void *, const cJSON *keeper, Error *error) {
    AUTO_FREE char *id = format_text("%d", keeper->valueint);
    Program helper = {.argv = ARGV(HELPER_PATH, "kill", id)};
    return native_done(process_run(&helper, nullptr, nullptr, error));
}

const NativeFunction site_natives[] = {
    {"process", describe_process}, {"missing_calls", missing_calls},
    {"stat", stat_path},           {"lstat", lstat_path},
    {"real_path", real_path},      {"file_system", describe_file_system},
    {"list", list_folder},         {"store_size", measure_store},
    {"replace", replace_file},     {"run", run_program},
    {"sleep", sleep_for},          {"find_user", find_user},
    {"find_group", find_group},    {"parse_user", parse_user},
    {"user_name", name_user},      {"groups_of", list_groups},
    {"members_of", list_members},  {"accounts", list_accounts},
    {"read_policy", read_policy},  {"place", find_place},
    {"grant", find_grant},         {"slots", list_slots},
    {"kill", kill_trial},          {},
};
