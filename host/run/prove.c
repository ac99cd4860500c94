/* Proving tasks before they are trusted: a broken grader looks just like a result. */
#include "run/run.h"
#include "store/gc_roots.h"
#include "store/staging.h"
#include "util/files.h"

#include <errno.h>

typedef struct {
    Plan *plan;
    bool *faulty; /* for each task */
} Proving;

/* A proof holds for as long as the task, the experiment's Lua and the base stay the same. */
static Digest common_digest(const Plan *plan) {
    AUTO_JSON *pins = map_to_json(&plan->pins);
    Hasher hasher;
    hasher_start(&hasher);
    hasher_add_text(&hasher, VERSION);
    JSON_EACH (pin, pins)
        if (starts_with(pin->string, "source:") || same_text(pin->string, "system"))
            hasher_add_text(&hasher, pin->valuestring);
    return hasher_finish(&hasher);
}

/* Also holds the proof, so that it goes with the experiment's last run. */
static char *proof_path(const Plan *plan, const Digest *common, size_t task) {
    Hasher hasher;
    hasher_start(&hasher);
    hasher_add_text(&hasher, common->hex);
    plan_hash_task(plan, task, &hasher);
    Digest name = hasher_finish(&hasher);
    store_lease(&plan->store, "proofs", &name);
    return format_text("%s/proofs/%s", plan->store.path, name.hex);
}

static void judge(void *context, const PlannedTrial *trial, const cJSON *row) {
    Proving *proving = context;
    bool solves = trial->arm->agent->solves;
    const char *status = json_text(row, "status", "");
    if (same_text(status, STATUS_NAMES[solves ? STATUS_PASSED : STATUS_FAILED]))
        return;
    proving->faulty[trial->task] = true;
    const char *why = json_text(row, "error", json_text(row, "reason", NULL));
    text_print(stdout, "task %s: %s %s", proving->plan->tasks[trial->task]->id,
               solves ? "its solution" : "doing nothing",
               same_text(status, "error") ? "gave an error" : status);
    if (why)
        text_print(stdout, ": %s", why);
    if (solves && json_number(row, "exit_code", 0))
        printf(" (the solution itself ended with status %g)", json_number(row, "exit_code", 0));
    putchar('\n');
}

static bool run_proofs(Plan *plan, Run *run, const bool *wanted, Error *error) {
    AUTO_STAGING folder = {0};
    run->skipped = allocate(plan_total(plan), 1);
    for (uint64_t index = 0; index < plan_total(plan); index++) {
        PlannedTrial trial = plan_trial(plan, index);
        run->skipped[index] =
            !wanted[trial.task] ||
            (trial.arm->agent->solves && !action_is_set(&plan->tasks[trial.task]->solution.run));
    }
    return staging_start(&plan->store, &folder, error) &&
           writer_create(&run->writer, folder.path, error) && run_trials(run, error) &&
           (!run->signal || fail(error, "cancelled"));
}

static bool prove(Plan *plan, uint64_t jobs, bool only_with_solution, Error *error) {
    Digest common = common_digest(plan);
    AUTO_FREE bool *wanted = allocate(plan->task_count, sizeof(bool));
    AUTO_FREE bool *faulty = allocate(plan->task_count, sizeof(bool));
    size_t count = 0, faults = 0, solved = 0;
    for (size_t i = 0; i < plan->task_count; i++) {
        AUTO_FREE char *proof = proof_path(plan, &common, i);
        bool graded = plan_verifier(plan, plan->tasks[i]);
        bool solution = graded && action_is_set(&plan->tasks[i]->solution.run);
        solved += solution;
        count += wanted[i] = graded && (solution || !only_with_solution) && access(proof, F_OK) < 0;
    }
    AUTO_RUN run = {.plan = plan,
                    .jobs = jobs,
                    .display.quiet = true,
                    .without_hooks = true,
                    .on_row = judge,
                    .context = &(Proving){plan, faulty}};
    AUTO_FREE char *proofs = path_join(plan->store.path, "proofs");
    if (count)
        printf("proving %zu of %zu tasks\n", count, plan->task_count);
    fflush(stdout);
    if (count &&
        !(run_proofs(plan, &run, wanted, error) && folder_make_all(proofs, 0700, error) &&
          store_add_experiment_root(&plan->store, plan->script.file, plan->experiment.name, error)))
        return false;
    for (size_t i = 0; i < plan->task_count; i++) {
        AUTO_FREE char *proof = proof_path(plan, &common, i);
        faults += faulty[i];
        if (wanted[i] && !faulty[i] && mknod(proof, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
            return fail_errno(error, "%s", proof);
    }
    if (faults)
        return fail(error, "%zu of %zu tasks can't tell a solution from doing nothing", faults,
                    plan->task_count);
    printf("%zu of %zu tasks are proved%s\n", solved, plan->task_count,
           solved < plan->task_count ? "; the others lack a solution or a verifier" : "");
    return true;
}

/* For the while, the plan has two arms of its own under the baseline's treatment. */
bool prove_tasks(Plan *plan, uint64_t jobs, bool only_with_solution, Error *error) {
    const Agent solution = {.id = "solution", .solves = true};
    const Agent nothing = {.id = "nothing", .run.argv = {(char *[]){"true", NULL}, 1}};
    Arm arms[] = {{&solution, NULL, plan->arms->treatment},
                  {&nothing, NULL, plan->arms->treatment}};
    Plan before = *plan;
    plan->arms = arms;
    plan->arm_count = LENGTH(arms);
    plan->repeats = 1;
    bool proved = prove(plan, jobs, only_with_solution, error);
    plan->arms = before.arms;
    plan->arm_count = before.arm_count;
    plan->repeats = before.repeats;
    return proved;
}
