/* `trialbox rerun`: a run once more from its pins, with live models or their recorded replies. */
#include "cli/run.h"
#include "results/run_folder.h"
#include "run/reach.h"

#define DIVERGENCES_SHOWN 20

typedef struct {
    size_t count;
    Buffer lines;
} Divergences;

static void note_divergence(void *context, const PlannedTrial *trial, const cJSON *row) {
    (void)trial;
    Divergences *divergences = context;
    const cJSON *diverged = json_get(row, "diverged");
    if (diverged && ++divergences->count <= DIVERGENCES_SHOWN)
        buffer_printf(&divergences->lines, "  %s diverged at step %.0f: %s\n",
                      json_text(row, "id", ""), json_number(diverged, "step", 0),
                      json_text(diverged, "reason", ""));
}

static int rerun_run(const Arguments *arguments, Error *error) {
    const char *out = option_text(arguments, "out", NULL);
    AUTO_JSON *earlier = run_folder_read_plan(arguments->operands.items[0], error);
    AUTO_FREE char *folder = realpath(arguments->operands.items[0], NULL);
    Divergences divergences = {0};
    AUTO_PLAN plan = {0};
    AUTO_RUN run = {.plan = &plan, .on_row = note_divergence, .context = &divergences};
    run.replay = option_given(arguments, "replay") ? folder : NULL;
    if (earlier && !out)
        error_set(error, "say where the new run goes, with --out DIR");
    if (!earlier || !folder || !out || !plan_reopen(&plan, folder, earlier, NULL, error))
        return -1;
    plan.id = (Digest){0};
    if (!pin_and_tell(&plan, error) || !reach_prepare(&run, error))
        return -1;
    AUTO_JSON *recorded = plan_to_json(&plan);
    json_set_text(recorded, run.replay ? "replay" : "rerun", folder);
    if (!record_create(&run.record, out, error) || !plan_keep(&plan, run.record.folder, error) ||
        !record_write_plan(&run.record, recorded, error))
        return -1;
    int status = run_and_sum_up(arguments, &run, recorded, error);
    if (status >= 0 && run.replay)
        text_print(stdout, "replay: %zu trials diverged\n%s", divergences.count,
                   buffer_text(&divergences.lines));
    buffer_free(&divergences.lines);
    return status;
}

static const Command rerun = {
    .name = "rerun",
    .operands = "DIR",
    .summary = "Repeat a run from its pins",
    .details = "It uses the experiment, commits and fixtures as they were when that run began.",
    .group = GROUP_RUN,
    .operands_min = 1,
    .operands_max = 1,
    .options =
        (const Option[]){{"out", "DIR", "the new run's folder", 'o'},
                         {"replay", NULL, "serve the recorded model replies: no key, no cost", 0},
                         JOBS_OPTION,
                         {0}},
    .run = rerun_run,
};

REGISTER(rerun)
