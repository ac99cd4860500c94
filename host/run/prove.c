/* Proving tasks before they are trusted: a broken grader looks just like a result. */
#include "run/run.h"
#include "store/gc_roots.h"
#include "store/staging.h"
#include "util/files.h"

#include <errno.h>

/* The arms that plan_use_proof_arms gives. */
enum { ARM_SOLUTION, ARM_NOTHING };

typedef struct {
    char *path; /* of the empty file in the store that says that it is proved */
    bool lasts, solved, wanted, faulty;
} Proof;

/* What a trial's digest leaves to the run's pins: the machine, and the files that a plugin could
 * read while it runs. */
static Digest common_digest(const Plan *plan) {
    AUTO_JSON *pins = map_to_json(&plan->pins);
    Hasher hasher = hasher_new();
    hasher_add_text(&hasher, VERSION);
    JSON_EACH (pin, pins)
        for (const char *const *kind =
                 ARGV("source:", "glob:", "value:", "system", "shared:", "provider:");
             *kind; kind++)
            if (starts_with(pin->string, *kind))
                hasher_add_text(&hasher, pin->valuestring);
    return hasher_finish(&hasher);
}

/* A proof is named by the digest of the trial that runs the task's solution. It is leased, so that
 * it goes with the experiment's last run. */
static bool find_proofs(const Plan *plan, bool only_with_solution, Proof *proofs, Error *error) {
    Digest common = common_digest(plan);
    for (size_t i = 0; i < plan->size.tasks; i++) {
        AUTO_JSON *task = plan_call(plan, "proof", cJSON_CreateNumber((double)i), error);
        AUTO_FREE char *both = format_text("%s %s", common.hex, json_text(task, "digest", ""));
        Digest name = digest_of(both, strlen(both));
        if (!task)
            return false;
        store_lease(&plan->store, "proofs", &name);
        Proof *proof = &proofs[i];
        proof->path = format_text("%s/proofs/%s", plan->store.path, name.hex);
        proof->lasts = json_flag(task, "lasts");
        proof->solved = json_flag(task, "solved");
        proof->wanted = json_flag(task, "graded") && (proof->solved || !only_with_solution) &&
                        access(proof->path, F_OK) < 0;
    }
    return true;
}

static void judge(void *proofs, const PlannedTrial *trial, const cJSON *row) {
    bool solves = trial->arm == ARM_SOLUTION;
    const char *status = json_text(row, "status", "");
    if (same_text(status, STATUS_NAMES[solves ? STATUS_PASSED : STATUS_FAILED]))
        return;
    ((Proof *)proofs)[trial->task].faulty = true;
    const char *why = json_text(row, "error", json_text(row, "reason", nullptr));
    text_print(stdout, "task %s: %s %s", json_text(row, "task", ""),
               solves ? "its solution" : "doing nothing",
               same_text(status, "error") ? "gave an error" : status);
    if (why)
        text_print(stdout, ": %s", why);
    if (solves && json_number(row, "exit_code", 0))
        printf(" (the solution itself ended with status %g)", json_number(row, "exit_code", 0));
    putchar('\n');
}

static bool run_proofs(Plan *plan, uint64_t jobs, Proof *proofs, Error *error) {
    AUTO_STAGING folder = {};
    AUTO_RUN run = {.plan = plan,
                    .jobs = jobs,
                    .proving = true,
                    .skipped = allocate(plan_total(plan), 1),
                    .display.quiet = true,
                    .on_row = judge,
                    .context = proofs};
    AUTO_FREE char *kept = path_join(plan->store.path, "proofs");
    for (uint64_t index = 0; index < plan_total(plan); index++) {
        PlannedTrial trial = plan_trial(plan, index);
        const Proof *proof = &proofs[trial.task];
        run.skipped[index] = !proof->wanted || (trial.arm == ARM_SOLUTION && !proof->solved);
    }
    bool ran = staging_start(&plan->store, &folder, error) &&
               writer_create(&run.writer, folder.path, error) && run_trials(&run, error) &&
               (!run.signal || fail(error, "cancelled"));
    if (!ran && run.cancel.cancelled)
        error->code = ECANCELED;
    return ran && folder_make_all(kept, 0700, error) &&
           store_add_experiment_root(&plan->store, plan->script.file, plan->name, error);
}

static bool prove(Plan *plan, uint64_t jobs, Proof *proofs, Error *error) {
    size_t total = plan->size.tasks, wanted = 0, faults = 0, solved = 0;
    for (size_t i = 0; i < total; i++) {
        wanted += proofs[i].wanted;
        solved += proofs[i].solved;
    }
    if (wanted)
        printf("proving %zu of %zu tasks\n", wanted, total);
    fflush(stdout);
    Digest before = common_digest(plan);
    if (wanted && !run_proofs(plan, jobs, proofs, error))
        return false;
    /* A proof's name can't cover a file that was first read as it was made. */
    bool named_in_full = same_text(before.hex, common_digest(plan).hex);
    for (const Proof *proof = proofs; proof < proofs + total; proof++) {
        faults += proof->faulty;
        if (proof->wanted && proof->lasts && named_in_full && !proof->faulty &&
            mknod(proof->path, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
            return fail_errno(error, "%s", proof->path);
    }
    if (faults)
        return fail(error, "%zu of %zu tasks can't tell a solution from doing nothing", faults,
                    total);
    printf("%zu of %zu tasks are proved%s\n", solved, total,
           solved < total ? "; the others lack a solution or a verifier" : "");
    return true;
}

bool prove_tasks(Plan *plan, uint64_t jobs, bool only_with_solution, Error *error) {
    size_t earlier_count = plan->earlier_count;
    AUTO_FREE Proof *proofs = allocate(plan->size.tasks, sizeof(Proof));
    plan->earlier_count = 0;
    bool proved = plan_use_proof_arms(plan, true, error) &&
                  find_proofs(plan, only_with_solution, proofs, error) &&
                  prove(plan, jobs, proofs, error);
    for (size_t i = 0; i < plan->size.tasks; i++)
        free(proofs[i].path);
    plan->earlier_count = earlier_count;
    plan->proved = proved;
    return plan_use_proof_arms(plan, false, proved ? error : IGNORED) && proved;
}
