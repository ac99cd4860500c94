/* `trialbox ps` and `trialbox kill`: the trials that live now. */
#include "cli/listing.h"
#include "site/accounts.h"
#include "site/trials.h"
#include "util/files.h"

#define COMMAND_LENGTH_MAX 1024

static void add_command(cJSON *row, pid_t pid) {
    char words[COMMAND_LENGTH_MAX];
    AUTO_FREE char *path = format_text("/proc/%d/cmdline", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, words, sizeof words);
    for (ssize_t i = 0; i < length; i++)
        words[i] = words[i] ? words[i] : ' ';
    if (length > 0)
        json_set(row, "command", json_new_text(words, (size_t)length - 1));
}

static cJSON *describe(const Record *record) {
    cJSON *row = cJSON_CreateObject();
    if (record->keeper) {
        AUTO_FREE char *ids =
            format_text("%u-%u", record->first_id, record->first_id + BLOCK_SIZE_IDS - 1);
        json_set_number(row, "id", record->keeper);
        json_set_text(row, "ids", ids);
    }
    json_set_text(row, "user", user_name(record->uid).text);
    json_set_number(row, "uid", record->uid);
    json_set_text(row, "state",
                  record->keeper                ? "running"
                  : record->state == SLOT_TAKEN ? "asking"
                                                : "waiting");
    json_set_number(row, "seconds", (double)record_age(record) / SECOND);
    for (Resource resource = MEMORY; resource < TIME; resource++)
        json_set_number(row, resource_names[resource], (double)record->amounts.of[resource]);
    json_set_number(row, "pid", record->host);
    add_command(row, record->host);
    return row;
}

static int run_ps(const Arguments *arguments, Error *error) {
    AUTO_RECORDS records = {};
    AUTO_JSON *rows = cJSON_CreateArray();
    if (!records_read(&records, error))
        return -1;
    for (size_t i = 0; i < records.count; i++)
        cJSON_AddItemToArray(rows, describe(&records.items[i]));
    if (site_is_drained())
        fputs("trialbox: the site is drained, so new trials wait\n", stderr);
    return listing_print(arguments, rows, error) ? 0 : -1;
}

static bool choose_by_id(const Records *records, const char *id, Records *targets, Error *error) {
    uint64_t keeper;
    for (size_t i = 0; parse_count(id, &keeper) && keeper && i < records->count; i++) {
        if ((uint64_t)records->items[i].keeper == keeper) {
            *APPEND(targets->items, targets->count) = records->items[i];
            return true;
        }
    }
    return fail(error, "%s no trial \"%s\"; see trialbox ps", getuid() ? "you have" : "there is",
                id);
}

static bool choose(const Arguments *arguments, Records *targets, Error *error) {
    const char *user = option_text(arguments, "user", nullptr);
    const Strings *ids = &arguments->operands;
    uid_t uid = getuid();
    if (!!user + !!ids->count + option_given(arguments, "all") != 1)
        return fail(error, "give either ids from trialbox ps, --all or --user");
    if (user && !user_parse(user, &uid, error))
        return false;
    if (uid != getuid() && getuid() != 0)
        return fail(error, "only root may kill another user's trials");
    AUTO_RECORDS records = {};
    if (!records_read(&records, error))
        return false;
    for (size_t i = 0; i < ids->count; i++)
        if (!choose_by_id(&records, ids->items[i], targets, error))
            return false;
    for (size_t i = 0; !ids->count && i < records.count; i++)
        if (records.items[i].keeper && (!user || records.items[i].uid == uid))
            *APPEND(targets->items, targets->count) = records.items[i];
    return true;
}

static int run_kill(const Arguments *arguments, Error *error) {
    AUTO_RECORDS targets = {};
    if (!choose(arguments, &targets, error) || !trials_kill(&targets, error))
        return -1;
    printf("killed %zu trial%s\n", targets.count, targets.count == 1 ? "" : "s");
    return 0;
}

COMMAND(ps) = {
    .name = "ps",
    .operands = "",
    .summary = "List your live trials; for root, everyone's",
    .details = "Amounts are what a trial has reserved. PID is the program that started it.",
    .group = GROUP_SITE,
    .options = (const Option[]){LISTING_FORMAT, {}},
    .run = run_ps,
};

COMMAND(end) = {
    .name = "kill",
    .operands = "[ID...]",
    .summary = "End live trials at once",
    .details = "A run goes on with its next trials. To end the run, signal the PID that ps shows.",
    .group = GROUP_SITE,
    .options = (const Option[]){{"all", nullptr, "all that ps lists; for root, everyone's", 0},
                                {"user", "USER", "all of one user's", 0},
                                {}},
    .run = run_kill,
};
