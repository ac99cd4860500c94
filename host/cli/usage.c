/* `trialbox usage`: what each user holds, beside their totals. */
#include "cli/listing.h"
#include "site/accounts.h"
#include "site/policy_file.h"
#include "site/site.h"
#include "site/store_size.h"
#include "site/trials.h"
#include "store/store.h"
#include "util/files.h"

static const Resource summed[] = {TRIALS, MEMORY, CPUS, DISK};

static void set_amount(cJSON *row, const char *name, uint64_t amount, uint64_t cap) {
    AUTO_FREE char *key = format_text("%s_cap", name);
    json_set_number(row, name, (double)amount);
    json_set(row, key, cap == UNLIMITED ? cJSON_CreateNull() : cJSON_CreateNumber((double)cap));
}

static cJSON *describe_user(const Policy *policy, const Records *records, uid_t uid) {
    cJSON *row = cJSON_CreateObject();
    json_set_text(row, "user", user_name(uid).text);
    json_set_number(row, "uid", uid);
    AUTO(identity_free)
    Identity user = uid == getuid() ? identity_of_caller() : identity_of_user(uid);
    Site site;
    Error refused;
    if (site_for(policy, &user, &site, &refused))
        json_set_number(row, "rule", (double)site.rule_number);
    Amounts held = {};
    for (size_t i = 0; i < records->count; i++) {
        const Record *record = &records->items[i];
        if (record->uid == uid && record->state == SLOT_WAITING)
            json_set_text(row, "waits_for", record->waits_for == SCOPE_POOL ? "pool" : "site");
        for (size_t j = 0; record->uid == uid && record->keeper && j < LENGTH(summed); j++)
            held.of[summed[j]] += record->amounts.of[summed[j]];
    }
    for (size_t i = 0; i < LENGTH(summed); i++)
        set_amount(row, resource_names[summed[i]], held.of[summed[i]],
                   site.rule ? site_total_cap(&site, summed[i]) : UNLIMITED);
    AUTO_FREE char *store = store_path_of(policy, uid);
    set_amount(row, "store", store_size_of(store), site.rule ? site.rule->store_size : UNLIMITED);
    return row;
}

/* The caller; or for root, all who have a store or a trial. A uid may be listed more than once. */
static bool find_users(const Policy *policy, const Records *records, Strings *uids, Error *error) {
    AUTO_CLOSE int stores = getuid() ? -1 : open(policy->store, FOLDER_FLAGS);
    if (stores >= 0 && !folder_list(stores, uids, error))
        return fail_within(error, "%s", policy->store);
    for (size_t i = 0; i < records->count; i++)
        strings_take(uids, format_text("%u", records->items[i].uid));
    if (getuid())
        strings_take(uids, format_text("%u", getuid()));
    strings_sort(uids);
    return true;
}

static int run_usage(const Arguments *arguments, Error *error) {
    AUTO_POLICY_FILE file = {};
    AUTO_RECORDS records = {};
    AUTO_STRINGS uids = {};
    if (!policy_file_read(POLICY_PATH, &file, error) || !records_read(&records, error) ||
        !find_users(&file.policy, &records, &uids, error))
        return -1;
    AUTO_JSON *rows = cJSON_CreateArray();
    for (size_t i = 0; i < uids.count; i++) {
        uint64_t uid;
        if (parse_count(uids.items[i], &uid) && !(i && same_text(uids.items[i], uids.items[i - 1])))
            cJSON_AddItemToArray(rows, describe_user(&file.policy, &records, (uid_t)uid));
    }
    return listing_print(arguments, rows, error) ? 0 : -1;
}

COMMAND(usage) = {
    .name = "usage",
    .operands = "",
    .summary = "Show what you hold now, beside your totals; for root, each user",
    .details = "Each OF is the lowest of the user's total, their rule's pool and the site's total.",
    .group = GROUP_SITE,
    .options = (const Option[]){LISTING_FORMAT, {}},
    .run = run_usage,
};
