/* `trialbox pack`: a run's or an experiment's starting state, as one file. */
#include "run/pack/pack.h"
#include "cli/run.h"
#include "results/run_folder.h"
#include "store/staging.h"
#include "util/interrupt.h"

#include <ctype.h>

/* The pack has the run's own pins, also where this machine has drifted from them. Only a layer that
 * has to be made again needs a machine that has not. */
static cJSON *open_run(Plan *plan, const char *folder, Error *error) {
    cJSON *recorded = run_folder_read_plan(folder, error);
    AUTO_STRINGS layers = {};
    if (recorded && !json_get(json_get(recorded, "pins"), "plan")) {
        error_set(error, "not all tasks of %s are prepared; first finish it: trialbox resume %s",
                  folder, folder);
        json_free(&recorded);
    }
    bool ok = recorded && plan_reopen(plan, folder, recorded, nullptr, error) &&
              lock_layers(recorded, &layers, error) && store_open(&plan->store, error);
    if (ok && !store_has_layers(&plan->store, &layers) && (ok = pin_and_tell(plan, error)))
        lock_write(plan, recorded);
    if (!ok)
        json_free(&recorded);
    return recorded;
}

/* `folder` gets what a run's folder would have. */
static cJSON *open_file(const Arguments *arguments, Plan *plan, Staging *folder, Error *error) {
    plan->must_build = true;
    return open_experiment(arguments, plan, error) && staging_start(&plan->store, folder, error) &&
                   sources_save(&plan->sources, folder->path, error) &&
                   run_save_tasks(plan, folder->path, error)
               ? run_describe(plan, error)
               : nullptr;
}

static char *default_path(const char *name) {
    char *path = format_text("%.60s.pack", name);
    for (size_t i = 0; i < strlen(path) - strlen(".pack"); i++)
        if (!isalnum((unsigned char)path[i]) && (!i || path[i] != '-'))
            path[i] = '_';
    return path;
}

bool cli_pack(const Arguments *arguments, Error *error) {
    const char *from = arguments->operands.items[0];
    struct stat status;
    bool is_run = stat(from, &status) == 0 && S_ISDIR(status.st_mode);
    AUTO_PLAN plan = {};
    AUTO_STAGING sources = {};
    AUTO_JSON *recorded =
        is_run ? open_run(&plan, from, error) : open_file(arguments, &plan, &sources, error);
    if (!recorded)
        return false;
    interrupt_expect_drafts();
    AUTO_FREE char *fallback = default_path(plan.name);
    const char *path = option_text(arguments, "out", fallback);
    Packing packing = {&plan, recorded, is_run ? from : sources.path,
                       !option_given(arguments, "no-guess")};
    if (!pack_write(&packing, path, error))
        return false;
    const cJSON *pins = json_get(recorded, "pins");
    text_print(stdout, "wrote %s, %s; start %.12s\n", path,
               format_size(stat(path, &status) == 0 ? (uint64_t)status.st_size : 0).text,
               json_text(pins, "start", ""));
    text_print(stdout, "to run it: trialbox rerun %s --out DIR\n", path);
    if (json_get(pins, "system"))
        puts("it uses the `system` base, so other servers will report drift; see `trialbox image "
             "freeze`");
    return true;
}
