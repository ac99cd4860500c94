/* A worker: opens a run's plan on this machine, and runs the trials of one shard. */

#include "run/remote/driver.h"
#include "run/remote/keys.h"
#include "run/remote/status.h"
#include "run/reopen.h"
#include "util/blocking.h"
#include "util/fiber.h"
#include "util/files.h"

#define ATTEMPTS_MAX 10000
/* All of a round's workers together write this many statuses a second, at most. */
#define STATUSES_PER_SECOND 100
#define LOG_SHOWN 1500
#define NEW_PINS_SHOWN 20

typedef struct {
    const char *folder;
    cJSON *job_spec, *status;
    Shard shard;
    char *path, *successor;
    Buffer written;
    bool on_slurm, reporting; /* `status` belongs to the fiber that reports, while there is one */
    uint64_t next_status, last_start;
    size_t pins_known; /* how many of the plan's pins the run has, or were reported as drift */
} Worker;

static void worker_free(Worker *worker) {
    json_free(&worker->job_spec);
    json_free(&worker->status);
    free(worker->path);
    free(worker->successor);
    buffer_free(&worker->written);
}

/* mkdir is decided by the file server, so two workers never get one attempt. */
static bool claim_shard(Worker *worker, Error *error) {
    for (Shard *shard = &worker->shard; ++shard->attempt < ATTEMPTS_MAX;) {
        AUTO_FREE char *path = shard_path(worker->folder, worker->job_spec, *shard, "");
        if (mkdir(path, 0700) == 0) {
            worker->path = copy_text(path);
            worker->successor = shard_path(worker->folder, worker->job_spec,
                                           (Shard){shard->shard_index, shard->attempt + 1}, "");
            return true;
        }
        if (errno != EEXIST)
            return fail_errno(error, "can't make %s", path);
    }
    return fail(error, "this shard has been tried %d times", ATTEMPTS_MAX);
}

static bool set_status_flag(Worker *worker, const char *key, Error *error) {
    json_set(worker->status, key, cJSON_CreateTrue());
    return status_write(worker->path, worker->status, &worker->written, error);
}

static bool exists(const char *path) {
    AUTO_CLOSE int fd = open_fresh(path);
    return fd >= 0 || (errno != ENOENT && errno != ESTALE);
}

/* Its own journal shows that the shard is the one it made: a late trial may make the folder anew.
 */
static bool is_superseded(const Worker *worker) {
    AUTO_FREE char *journal = path_join(worker->path, "journal.jsonl");
    return exists(worker->successor) || !exists(journal);
}

static bool write_status(void *context, Error *error) {
    Worker *worker = context;
    return is_superseded(worker)
               ? fail(error, "another worker has taken over")
               : status_write(worker->path, worker->status, &worker->written, error);
}

/* A plugin may pin something during a trial. Only the submitter writes the run's pins, so here that
 * is drift. */
static void note_new_pins(Worker *worker, const Plan *plan) {
    cJSON *drift = json_list_at(worker->status, "drift");
    for (; worker->pins_known < plan->pins.count; worker->pins_known++) {
        const char *name = map_key(&plan->pins, worker->pins_known);
        if (cJSON_GetArraySize(drift) >= NEW_PINS_SHOWN ||
            !starts_with_any(name, ARGV("source:", "glob:", "value:")))
            continue;
        AUTO_FREE char *line = format_text(
            "%s was first used during a trial there, so the run has no pin of it", name);
        json_append_once(drift, line);
    }
}

/* A fiber of its own, so that signals and the time limit are heeded while a file server stalls. */
static void report(void *context) {
    Run *run = context;
    Worker *worker = run->context;
    Error error;
    status_set_view(worker->status, &run->display);
    note_new_pins(worker, run->plan);
    if (!blocking_run(write_status, worker, &error))
        run_break(run, &error);
    worker->reporting = false;
}

static void tick(Run *run) {
    Worker *worker = run->context;
    uint64_t now = clock_now();
    if (now >= worker->last_start)
        run->next = plan_total(run->plan);
    if (now < worker->next_status || worker->reporting)
        return;
    worker->next_status =
        now + json_count(worker->job_spec, "shares") * SECOND / STATUSES_PER_SECOND;
    worker->reporting = true;
    fiber_start(report, run);
}

/* A path that starts with "~/" must mean what it did to the submitter, since pins go by paths. */
static bool open_plan(const Worker *worker, const cJSON *recorded, Plan *plan, Error *error) {
    AUTO_FREE char *home = getenv("HOME") ? copy_text(getenv("HOME")) : nullptr;
    setenv("HOME", json_text(worker->job_spec, "home", "/"), true);
    plan->jobs = json_count(worker->job_spec, "jobs");
    plan->allow_drift = json_flag(worker->job_spec, "allow_drift");
    bool open =
        plan_reopen(plan, worker->folder, recorded, json_get(worker->job_spec, "prices"), error) &&
        plan_pin(plan, error) && plan_check_drift(plan, error);
    json_merge(&plan->budget, json_get(worker->job_spec, "budget"));
    if (home)
        setenv("HOME", home, true);
    return open;
}

/* The system base is expected to be another here. That goes on the record, and stops nothing. */
static bool pin_plan(Worker *worker, cJSON *recorded, Plan *plan, Error *error) {
    AUTO_JSON *theirs =
        cJSON_DetachItemFromObjectCaseSensitive(json_get(recorded, "pins"), "system");
    if (!open_plan(worker, recorded, plan, error))
        return false;
    const char *own = map_get(&plan->pins, "system");
    if (own && cJSON_IsString(theirs) && !same_text(own, theirs->valuestring))
        strings_take(&plan->drift,
                     format_text("the `system` base is not the submitter's (that is %.12s, this is "
                                 "%.12s); an image would be the same everywhere",
                                 theirs->valuestring, own));
    json_set(worker->status, "drift", json_new_strings(&plan->drift));
    worker->pins_known = plan->pins.count;
    return true;
}

static bool choose_trials(const Worker *worker, Run *run, Error *error) {
    uint64_t total = plan_total(run->plan);
    if (json_number(worker->job_spec, "total", 0) != (double)total)
        return fail(error, "the job spec is not for this run");
    run->skipped = job_spec_trials(worker->job_spec, worker->shard.shard_index);
    for (uint64_t index = 0; index < total; index++)
        run->skipped[index] = !run->skipped[index];
    for (Shard earlier = worker->shard; --earlier.attempt;) {
        AUTO_TAIL tail = tail_open_shard(worker->folder, worker->job_spec, earlier, 0);
        while (tail_next(&tail))
            run->skipped[tail.index] = true;
    }
    return true;
}

/* What is wrong with the tasks was printed, so it is in our log. */
static void stop_for_proof(Worker *worker, const Error *error) {
    AUTO_FREE char *log = round_path(worker->folder, worker->job_spec, "0.log");
    AUTO_BUFFER text = {};
    fflush(stdout);
    file_read(log, LOG_SHOWN, &text, IGNORED);
    AUTO_FREE char *why = format_text("%s\n%.*s", error->text, LOG_SHOWN, buffer_text(&text));
    json_set_text(worker->status, "stop", why);
}

/* A trial that the end of the job would cut off is better left to the next round. */
static void heed_time_limit(Worker *worker) {
    uint64_t left = worker->on_slurm ? slurm_time_left() : NEVER;
    uint64_t longest = json_count(json_get(worker->job_spec, "trial"), "time");
    worker->last_start = left == NEVER ? NEVER : clock_now() + left - smaller(longest, left / 2);
}

static bool run_shard(Worker *worker, Plan *plan, const cJSON *recorded, Error *error) {
    AUTO_RUN run = {.plan = plan,
                    .extension = (size_t)cJSON_GetArraySize(json_get(recorded, "extensions")),
                    .jobs = plan->jobs,
                    .display.quiet = true,
                    .on_tick = tick,
                    .context = worker,
                    .whole = worker->folder};
    bool proves = json_flag(worker->job_spec, "prove");
    if (!choose_trials(worker, &run, error))
        return false;
    if (!run_check_tasks(&run, proves, error)) {
        if (run.proofs && error->code != ECANCELED)
            stop_for_proof(worker, error);
        return run.proofs; /* any other failure is this machine's */
    }
    if (proves && !set_status_flag(worker, "proved", error))
        return false;
    if (proves && worker->on_slurm)
        return true;
    heed_time_limit(worker);
    if (!writer_create_shard(&run.writer, worker->path, error))
        return false;
    bool ok = run_trials(&run, error);
    note_new_pins(worker, plan);
    if (*run.budget_spent)
        json_set_text(worker->status, "stop", run.budget_spent);
    return ok || is_superseded(worker);
}

static bool work(Worker *worker, Error *error) {
    AUTO_STORE store = {};
    AUTO_PLAN plan = {};
    AUTO_JSON *recorded = nullptr;
    json_set_text(worker->status, "waiting", "a worker to prepare and check the tasks");
    if (!job_spec_check_machine(worker->job_spec, error) ||
        !set_status_flag(worker, "admitted", error) ||
        !(recorded = run_folder_read_plan(worker->folder, error)) || !store_open(&store, error) ||
        (worker->on_slurm && !keys_decrypt(worker->folder, error)) ||
        !inputs_fill(&store, worker->folder, recorded, error))
        return false;
    /* What was made here, as on this machine's own base, must go with the run too. */
    return pin_plan(worker, recorded, &plan, error) && inputs_keep(&plan.store, recorded, error) &&
           run_shard(worker, &plan, recorded, error);
}

bool worker_run_shard(const char *folder, const char *round, uint64_t shard_index, Error *error) {
    AUTO(worker_free)
    Worker worker = {.folder = folder,
                     .status = cJSON_CreateObject(),
                     .shard.shard_index = (uint32_t)shard_index};
    /* Over ssh, standard input is our lock. No program that a plugin leaves running may hold it. */
    if (fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) < 0 || !freopen("/dev/null", "r", stdin))
        return fail_errno(error, "can't set standard input aside");
    if (!job_spec_read(folder, &worker.job_spec, error))
        return false;
    if (!same_text(json_text(worker.job_spec, "round", ""), round) ||
        (double)shard_index >= json_number(worker.job_spec, "shares", 0))
        return fail(error, "%s no longer needs this work", folder);
    worker.on_slurm = same_text(json_text(json_get(worker.job_spec, "target"), "on", ""), "slurm");
    json_set_text(worker.status, "node", node_name());
    if (!claim_shard(&worker, error))
        return false;
    bool done = work(&worker, error);
    if (!done) {
        AUTO_FREE char *why = format_text("on %s: %s", node_name(), error->text);
        json_set_text(worker.status, worker.on_slurm ? "error" : "stop", why);
    }
    status_set_view(worker.status, &(Display){});
    set_status_flag(&worker, "ended", IGNORED);
    return done;
}
