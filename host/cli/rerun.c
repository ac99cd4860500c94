/* `trialbox rerun`: a run or a pack once more from its pins, with live models or their recorded
 * replies. */
#include "cli/run.h"
#include "results/run_folder.h"
#include "run/pack/pack.h"
#include "store/gc_roots.h"
#include "store/staging.h"
#include "store/transfer.h"

bool confirm(const Arguments *arguments, const char *question) {
    char answer[16] = "";
    if (option_given(arguments, "yes") || !isatty(STDIN_FILENO))
        return true;
    fprintf(stderr, "%s [y/N] ", question);
    return fgets(answer, sizeof answer, stdin) && (*answer == 'y' || *answer == 'Y');
}

/* Before any of the pack's Lua runs. */
static bool warn_of_lua(const Arguments *arguments, const cJSON *packed, Error *error) {
    text_print(
        stderr,
        "trialbox: this will run the Lua of the pack's author (%.200s). It runs as you, outside "
        "any sandbox, and can do all that you can.\n",
        json_text(packed, "file", ""));
    return confirm(arguments, "Do you trust the author?") || fail(error, "nothing was run");
}

static bool check_passed(const Arguments *arguments, const Plan *plan, Error *error) {
    AUTO_JSON *credentials = plan_call(plan, "credentials", nullptr, error);
    AUTO_JSON *done =
        credentials ? ask_lua(arguments, "check_passed", credentials, error) : nullptr;
    return done;
}

static bool open_pack(const Arguments *arguments, Plan *plan, Staging *folder, Error *error) {
    const char *path = arguments->operands.items[0];
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    AUTO_STRINGS layers = {};
    if (!in)
        return fail_errno(error, "%s", path);
    if (!store_open(&plan->store, error) || !staging_start(&plan->store, folder, error))
        return false;
    AUTO_JSON *packed = pack_read_head(in, folder->path, error);
    if (!packed || !lock_layers(packed, &layers, error))
        return fail_within(error, "%s", path);
    if (option_given(arguments, "replay"))
        return fail(error, "a pack holds no replies to replay");
    if (!warn_of_lua(arguments, packed, error))
        return false;
    if (!store_has_layers(&plan->store, &layers) && !layers_import(&plan->store, in, error))
        return fail_within(error, "%s", path);
    if (!store_has_layers(&plan->store, &layers))
        return fail(error, "%s lacks a layer that its lock names", path);
    return store_add_experiment_root(&plan->store, json_text(packed, "file", ""),
                                     json_text(packed, "name", ""), error) &&
           plan_reopen(plan, folder->path, packed, nullptr, error) &&
           check_passed(arguments, plan, error) && pin_and_tell(plan, error);
}

/* The store learns where the earlier run is now, and keeps for it what had to be made again. */
static bool open_run(Plan *plan, const char *folder, Error *error) {
    AUTO_JSON *earlier = run_folder_read_plan(folder, error);
    return earlier && plan_reopen(plan, folder, earlier, nullptr, error) &&
           pin_and_tell(plan, error) &&
           (plan->drift.count || !store_knows_run(&plan->store, plan->id.hex) ||
            store_add_run_root(&plan->store, plan->id.hex, folder, plan->script.file, plan->name,
                               error));
}

cJSON *start_from_parent(Run *run, const char *folder, const char *out, const char *key,
                         Error *error) {
    Digest parent_id = run->plan->id;
    cJSON *recorded = plan_draw_id(run->plan, error) ? run_describe(run->plan, error) : nullptr;
    if (!recorded)
        return nullptr;
    if (key)
        json_set_text(recorded, key, folder);
    cJSON *parent = cJSON_AddObjectToObject(recorded, "parent");
    json_set_text(parent, "id", parent_id.hex);
    json_set_text(parent, "path", folder);
    if (!writer_create(&run->writer, out, error) ||
        !run_save(run->plan, run->writer.folder, recorded, error))
        json_free(&recorded);
    return recorded;
}

int cli_rerun(const Arguments *arguments, Error *error) {
    const char *from = arguments->operands.items[0], *out = option_text(arguments, "out", nullptr);
    AUTO_FREE char *folder = realpath(from, nullptr);
    struct stat source;
    AUTO_PLAN plan = {.allow_drift = option_given(arguments, "allow-drift")};
    AUTO_STAGING unpacked = {};
    AUTO_RUN run = {.plan = &plan};
    AUTO_REMOTE remote = {};
    run.replay = option_given(arguments, "replay") ? folder : nullptr;
    if (!folder || stat(folder, &source) < 0)
        return fail_errno_as(-1, error, "%s", from);
    if (!out)
        return fail_as(-1, error, "say where the new run goes, with --out DIR");
    if (!(S_ISDIR(source.st_mode) ? open_run(&plan, folder, error)
                                  : open_pack(arguments, &plan, &unpacked, error)))
        return -1;
    AUTO_JSON *recorded =
        choose_target(arguments, &run, nullptr, &remote, error) &&
                check_tasks(arguments, &run, &remote, error)
            ? start_from_parent(&run, folder, out, run.replay ? "replay" : "rerun", error)
            : nullptr;
    return recorded ? run_at_target(arguments, &run, recorded, &remote, error) : -1;
}
