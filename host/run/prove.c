#include "run/prove.h"

#include "run/run.h"
#include "store/gc_roots.h"
#include "store/staging.h"
#include "util/files.h"

/* The places of the plan's `proof_arms`. */
enum { ARM_SOLUTION, ARM_NOTHING };

typedef struct {
    Digest name;    /* of the empty file in the store that says that it is proved */
    Digest common;  /* the part of that name which all tasks share */
    bool is_new;    /* it is not in the store, and is to be put there */
    bool is_wanted; /* a trial of the task is to run, and it is not added yet */
    bool is_solved, is_faulty;
    int pending; /* of its trials */
} Proof;

struct Proofs {
    Plan *plan;
    bool only_with_solution;
    Proof *of; /* each task */
    size_t added, solved, wanted, faults;
    PlannedTrial *queue;
    size_t queued, taken, ended;
};

Proofs *proofs_new(Plan *plan, const uint8_t *skipped) {
    Proofs *proofs = allocate(1, sizeof *proofs);
    *proofs = (Proofs){
        .plan = plan, .only_with_solution = true, .of = allocate(plan->size.tasks, sizeof(Proof))};
    for (size_t task = 0; !skipped && task < plan->size.tasks; task++)
        proofs->of[task].is_wanted = true;
    for (uint64_t index = 0; skipped && index < plan_total(plan); index++)
        if (!skipped[index])
            proofs->of[plan_trial(plan, index).task].is_wanted = true;
    return proofs;
}

void proofs_free(Proofs **pointer) {
    AUTO_FREE Proofs *proofs = *pointer;
    *pointer = nullptr;
    if (!proofs)
        return;
    free(proofs->of);
    free(proofs->queue);
}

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

static char *path_of(const Plan *plan, const Proof *proof) {
    return format_text("%s/proofs/%s", plan->store.path, proof->name.hex);
}

static void enqueue(Proofs *proofs, size_t task, size_t arm) {
    PlannedTrial trial = {
        .index = proofs->queued, .task = task, .arm = arm, .repeat = 1, .is_proof = true};
    *APPEND(proofs->queue, proofs->queued) = trial;
    proofs->of[task].pending++;
}

/* A proof is named by the digest of the trial that runs the task's solution. It is leased, so that
 * it goes with the experiment's last run. */
static bool add_task(Proofs *proofs, size_t task, const Digest *common, Error *error) {
    Plan *plan = proofs->plan;
    AUTO_JSON *about = plan_call(plan, "proof", cJSON_CreateNumber((double)task), error);
    if (!about)
        return false;
    AUTO_FREE char *both = format_text("%s %s", common->hex, json_text(about, "digest", ""));
    Proof *proof = &proofs->of[task];
    *proof = (Proof){.name = digest_of(both, strlen(both)), .common = *common};
    store_lease(&plan->store, "proofs", &proof->name);
    AUTO_FREE char *path = path_of(plan, proof);
    bool solved = proof->is_solved = json_flag(about, "solved");
    proofs->added++;
    proofs->solved += solved;
    if (!json_flag(about, "graded") || (!solved && proofs->only_with_solution) ||
        access(path, F_OK) == 0)
        return true;
    proofs->wanted++;
    proof->is_new = json_flag(about, "lasts");
    if (solved)
        enqueue(proofs, task, ARM_SOLUTION);
    enqueue(proofs, task, ARM_NOTHING);
    return true;
}

bool proofs_add(Proofs *proofs, const cJSON *tasks, Error *error) {
    if (!proofs)
        return true;
    Digest common = common_digest(proofs->plan);
    JSON_EACH (entry, tasks) {
        size_t task = (size_t)entry->valuedouble;
        if (proofs->of[task].is_wanted && !add_task(proofs, task, &common, error))
            return false;
    }
    return true;
}

const PlannedTrial *proofs_next(const Proofs *proofs) {
    return proofs && proofs->taken < proofs->queued ? &proofs->queue[proofs->taken] : nullptr;
}

void proofs_take(Proofs *proofs) {
    proofs->taken++;
}

uint64_t proofs_count_queued(const Proofs *proofs) {
    return proofs->queued;
}

uint64_t proofs_count_running(const Proofs *proofs) {
    return proofs->taken - proofs->ended;
}

bool proofs_are_pending(const Proofs *proofs, size_t task) {
    return proofs && proofs->of[task].pending;
}

bool proofs_found_fault(const Proofs *proofs) {
    return proofs && proofs->faults;
}

bool proofs_have_proved(const Proofs *proofs, PlannedTrial trial) {
    const Proof *proof = proofs && !trial.is_proof ? &proofs->of[trial.task] : nullptr;
    return proof && proof->is_solved && !proof->pending && !proof->is_faulty;
}

void proofs_note_row(Proofs *proofs, PlannedTrial trial, const cJSON *row) {
    Proof *proof = &proofs->of[trial.task];
    bool solves = trial.arm == ARM_SOLUTION;
    const char *status = json_text(row, "status", "");
    proof->pending--;
    proofs->ended++;
    if (same_text(status, STATUS_NAMES[solves ? STATUS_PASSED : STATUS_FAILED]))
        return;
    proofs->faults += !proof->is_faulty;
    proof->is_faulty = true;
    const char *why = json_text(row, "error", json_text(row, "reason", nullptr));
    text_print(stdout, "task %s: %s %s", json_text(row, "task", ""),
               solves ? "its solution" : "doing nothing",
               same_text(status, "error") ? "gave an error" : status);
    if (why)
        text_print(stdout, ": %s", why);
    if (solves && json_number(row, "exit_code", 0))
        printf(" (the solution itself ended with status %g)", json_number(row, "exit_code", 0));
    putchar('\n');
    fflush(stdout);
}

/* A proof's name can't cover a file that was first read after it was named. */
static bool keep_proofs(Proofs *proofs, Error *error) {
    Plan *plan = proofs->plan;
    Digest common = common_digest(plan);
    AUTO_FREE char *folder = path_join(plan->store.path, "proofs");
    if (!folder_make_all(folder, 0700, error) ||
        !store_add_experiment_root(&plan->store, plan->script.file, plan->name, error))
        return false;
    for (const Proof *proof = proofs->of; proof < proofs->of + plan->size.tasks; proof++) {
        AUTO_FREE char *path = path_of(plan, proof);
        if (proof->is_new && !proof->pending && !proof->is_faulty &&
            same_text(proof->common.hex, common.hex) && mknod(path, S_IFREG | 0600, 0) < 0 &&
            errno != EEXIST)
            return fail_errno(error, "%s", path);
    }
    return true;
}

bool proofs_finish(Proofs *proofs, Error *error) {
    if (proofs && proofs->wanted && !keep_proofs(proofs, error))
        return false;
    return !proofs_found_fault(proofs) ||
           fail(error, "%zu of %zu tasks can't tell a solution from doing nothing", proofs->faults,
                (size_t)proofs->plan->size.tasks);
}

/* The folder is for what judges spend. */
static bool run_queue(Proofs *proofs, uint64_t jobs, Error *error) {
    AUTO_STAGING folder = {};
    AUTO_RUN run = {.plan = proofs->plan,
                    .jobs = jobs,
                    .proofs = proofs,
                    .only_proves = true,
                    .display.quiet = true};
    printf("proving %zu of %zu tasks\n", proofs->wanted, (size_t)run.plan->size.tasks);
    fflush(stdout);
    bool ran = staging_start(&run.plan->store, &folder, error) &&
               writer_create(&run.writer, folder.path, error) && run_trials(&run, error) &&
               (!run.signal || fail(error, "cancelled")) &&
               (proofs->ended == proofs->queued || fail(error, "%s", run.budget_spent));
    if (!ran && run.cancel.cancelled)
        error->code = ECANCELED;
    return ran;
}

bool proofs_run(Proofs *proofs, uint64_t jobs, Error *error) {
    Plan *plan = proofs->plan;
    AUTO_JSON *pinned = plan_call(plan, "pinned_tasks", nullptr, error);
    if (!pinned || !proofs_add(proofs, pinned, error) ||
        (proofs->wanted && !run_queue(proofs, jobs, error)))
        return false;
    size_t total = plan->size.tasks;
    if (proofs->added == total)
        printf("%zu of %zu tasks are proved%s\n", proofs->solved, total,
               proofs->solved < total ? "; the others lack a solution or a verifier" : "");
    return true;
}

bool prove_tasks(Plan *plan, uint64_t jobs, Error *error) {
    AUTO(proofs_free) Proofs *proofs = proofs_new(plan, nullptr);
    proofs->only_with_solution = false;
    return proofs_run(proofs, jobs, error);
}
