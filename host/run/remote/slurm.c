/* A run on Slurm. A round is a job array, with a task for each shard, and one small collector job
 * that Slurm starts when all of those have ended, however they did. The collector records their
 * rows and submits the next round. All of a run's jobs have one name, by which they are found. */
#include "run/remote/driver.h"
#include "run/remote/keys.h"
#include "run/remote/sbatch.h"
#include "util/fiber.h"
#include "util/files.h"

#include <inttypes.h>

#define WORKERS_DEFAULT 1000
/* For filling a store, before the trials. */
#define WORKER_TIME (10 * MINUTE)
/* Shorter jobs start sooner. What does not fit goes into the next round. */
#define JOB_TIME_USUAL DAY
#define GATHER_TIME_EACH 50
#define CANCEL_TIMEOUT (2 * MINUTE)
#define IDLE_PAUSE (SECOND / 5)

static const char *name_of(const Remote *remote) {
    return json_text(remote->job_spec, "name", "");
}

static uint64_t amount(const cJSON *object, const char *key, uint64_t fallback) {
    uint64_t value = json_count(object, key);
    return value ? value : fallback;
}

static uint64_t divide_up(uint64_t a, uint64_t b) {
    return (a + b - 1) / b;
}

static bool check(Remote *remote, const cJSON *locations, Error *error) {
    (void)locations; /* each node checks its own location when it gets work */
    return slurm_read_limits(remote->target, &(SlurmLimits){}, error);
}

static Submission submission_for(const Remote *remote) {
    return (Submission){.target = remote->target,
                        .excluded = json_get(remote->job_spec, "excluded"),
                        .name = name_of(remote),
                        .folder = remote->folder};
}

static uint64_t plan_memory(const Remote *remote) {
    return JOB_RESERVE + amount(remote->job_spec, "plan_memory", 0);
}

static char *submit_workers(const Remote *remote, const SlurmLimits *limits, Error *error) {
    const cJSON *trial = json_get(remote->job_spec, "trial");
    uint64_t shard_count = amount(remote->job_spec, "shares", 1),
             each = divide_up(remote->left, shard_count);
    uint64_t jobs = amount(remote->job_spec, "jobs", 1), longest = amount(trial, "time", HOUR);
    uint64_t time = smaller(divide_up(each, jobs) * longest,
                            longest > JOB_TIME_USUAL ? longest : JOB_TIME_USUAL);
    jobs = smaller(jobs, each);
    AUTO_FREE char *array = format_text("--array=0-%" PRIu64, shard_count - 1);
    const char *round = json_text(remote->job_spec, "round", "");
    AUTO_FREE char *log = format_text("--output=work/%s/%s.log", round, limits->array ? "%a" : "0");
    Submission submission = submission_for(remote);
    submission.size = (JobSize){jobs * amount(trial, "cpus", 1),
                                jobs * amount(trial, "memory", GIB) + plan_memory(remote),
                                smaller(time + WORKER_TIME, limits->time)};
    submission.own = ARGV(log, limits->array ? array : nullptr);
    submission.words = ARGV("share", remote->folder, round);
    return slurm_submit(&submission, error);
}

/* `after` is the id of the array to wait for, or nullptr. */
static bool submit_collector(Remote *remote, const SlurmLimits *limits, const char *after,
                             Error *error) {
    AUTO_FREE char *dependency = after ? format_text("--dependency=afterany:%s", after) : nullptr;
    Submission submission = submission_for(remote);
    submission.exact = true;
    submission.size =
        (JobSize){1, plan_memory(remote),
                  smaller(WORKER_TIME + amount(remote->job_spec, "left", 0) * GATHER_TIME_EACH,
                          limits->time)};
    submission.own = ARGV("--output=/dev/null", "--requeue", dependency);
    submission.words = ARGV("round", remote->folder);
    AUTO_FREE char *id = slurm_submit(&submission, error);
    if (id)
        json_set_text(remote->job_spec, "ender", id);
    return id && job_spec_write(remote, error);
}

static uint64_t count_shards(const Remote *remote, const SlurmLimits *limits) {
    const cJSON *job_spec = remote->job_spec;
    if (json_get(job_spec, "alone") || json_flag(job_spec, "prove") || !limits->array)
        return 1;
    return smaller(smaller(divide_up(remote->left, amount(job_spec, "jobs", 1)), SHARDS_MAX),
                   smaller(amount(remote->target, "workers", WORKERS_DEFAULT), limits->array));
}

/* How many more jobs the account may submit can't be known beforehand. So an array that is refused
 * for its size is halved, and tried again. */
static bool submit_round(Remote *remote, Error *error) {
    SlurmLimits limits;
    if (!slurm_read_limits(remote->target, &limits, error))
        return false;
    for (uint64_t shard_count = count_shards(remote, &limits);; shard_count /= 2) {
        if (!job_spec_new_round(remote, shard_count, error))
            return false;
        AUTO_FREE char *array = submit_workers(remote, &limits, error);
        json_set_text(remote->job_spec, "array", array);
        if (array && submit_collector(remote, &limits, array, error))
            return true;
        if (array)
            slurm_cancel(array, IGNORED);
        if (shard_count == 1 || !slurm_is_over_count(error))
            return false;
    }
}

static bool submit_or_close(Remote *remote, Error *error) {
    if (submit_round(remote, error))
        return remote_unlock(remote, error);
    round_close(remote, error->text, IGNORED);
    return false;
}

static bool start(Remote *remote, Error *error) {
    AUTO_FREE char *work = path_join(remote->folder, "work");
    remove_tree(AT_FDCWD, work, IGNORED);
    if (!inputs_stage(remote->folder, error) ||
        !keys_encrypt(remote->folder, remote->job_spec, error)) {
        remove_tree(AT_FDCWD, work, IGNORED);
        return false;
    }
    if (!submit_or_close(remote, error))
        return false;
    printf("submitted an array of %.0f to Slurm, named %s\n",
           json_number(remote->job_spec, "shares", 0), name_of(remote));
    return true;
}

static bool end_round(Remote *remote, Error *error) {
    SlurmLimits limits;
    bool cancelled = slurm_was_cancelled(name_of(remote), json_text(remote->job_spec, "array", ""));
    if (job_spec_check_machine(remote->job_spec, error))
        return round_gather(remote, error) &&
               round_conclude(remote, cancelled ? "its jobs were cancelled" : nullptr, error) &&
               (!remote->job_spec || submit_or_close(remote, error));
    /* This node may not handle the run's data, which includes its rows. Another must collect. */
    round_exclude(remote, node_name(), error->text);
    return job_spec_write(remote, error) && slurm_read_limits(remote->target, &limits, error) &&
           submit_collector(remote, &limits, nullptr, error);
}

/* Only the collector that the job spec names may act. One that Slurm requeues after it has
 * submitted the next round is no longer named, and does nothing. */
bool worker_end_round(const char *folder, Error *error) {
    AUTO_REMOTE remote = {};
    const char *job = getenv("SLURM_JOB_ID");
    if (!remote_attach(&remote, folder, error) || !remote_lock(&remote, NEVER, error))
        return false;
    if (!job || !same_text(job, json_text(remote.job_spec, "ender", "")) ||
        end_round(&remote, error))
        return true;
    if (remote.job_spec && !json_get(remote.job_spec, "trouble")) {
        json_set_text(remote.job_spec, "trouble", error->text);
        job_spec_write(&remote, IGNORED);
    }
    return false;
}

static bool close_without_jobs(Remote *remote, Error *error) {
    AUTO(shards_free) Shards shards = {};
    if (!shards_list(remote->folder, remote->job_spec, &shards, error) ||
        !round_gather(remote, error))
        return false;
    return round_conclude(remote,
                          shards.count || json_get(remote->job_spec, "trouble")
                              ? "Slurm no longer has its jobs"
                              : "its jobs ended before any began to work; they were cancelled, or "
                                "the nodes lack trialbox or can't write to this folder",
                          error);
}

/* Asks Slurm whether the run still has jobs, and closes it if not. A normal end shows in the run's
 * folder, so this is only for lost jobs, and is done ever more rarely. An empty queue is confirmed
 * under the journal's lock, when no collector can be between two rounds. */
static bool poll_queue(Remote *remote, Error *error) {
    Queue queue;
    uint64_t now = clock_now();
    remote->next_poll = now + smaller(2 * SECOND + (now - remote->attached) / 20, MINUTE);
    *remote->waiting = '\0';
    if (!slurm_read_queue(name_of(remote), &queue, error)) {
        remote_note_waiting(remote, "Slurm: %s", error->text);
        return remote->reconnects;
    }
    if (!queue.running && *queue.reason && !same_text(queue.reason, "None"))
        remote_note_waiting(remote, "Slurm to start its jobs (%s)", queue.reason);
    if (!queue.count && !remote->writer) {
        if (!remote_lock(remote, 0, error))
            return false;
        if (remote->writer)
            return (!remote->job_spec || poll_queue(remote, error)) && remote_unlock(remote, error);
    }
    remote->seen_working = queue.count || !remote->writer;
    return remote->seen_working || close_without_jobs(remote, error);
}

static bool advance(Remote *remote, Error *error) {
    if (clock_now() >= remote->next_poll)
        return poll_queue(remote, error);
    fiber_wait(clock_now() + IDLE_PAUSE);
    return true;
}

/* Holding the lock keeps the collector from submitting another round. The wait for the jobs to end
 * is bounded, since one on a dead node can linger. */
static bool cancel(Remote *remote, Error *error) {
    if (!remote_lock(remote, NEVER, error))
        return false;
    if (!remote->job_spec)
        return true;
    AUTO_FREE char *all = format_text("--name=%s", name_of(remote));
    Queue queue = {.count = 1};
    if (!slurm_cancel(all, error))
        return false;
    for (uint64_t until = clock_now() + CANCEL_TIMEOUT; queue.count && clock_now() < until;) {
        fiber_wait(clock_now() + SECOND);
        if (!slurm_read_queue(name_of(remote), &queue, error))
            return false;
    }
    return round_gather(remote, error) && round_conclude(remote, "it was cancelled", error);
}

/* Drops the options about when the run was to start, which could delay or bar a later job. */
static void drop_timing_options(cJSON *options) {
    for (cJSON *option = options ? options->child : nullptr, *next; option; option = next) {
        next = option->next;
        if (starts_with_any(option->valuestring, ARGV("--begin", "--deadline", "--dependency",
                                                      "--hold", "--reservation")))
            cJSON_Delete(cJSON_DetachItemViaPointer(options, option));
    }
}

/* Submits a small job for each node that has a copy. For a node that is down, it stays queued. */
static bool delete_copy(Remote *remote, const cJSON *copy, const char *id, Error *error) {
    drop_timing_options(json_get(remote->target, "options"));
    JSON_EACH (node, json_get(copy, "nodes")) {
        AUTO_FREE char *there = format_text("--nodelist=%s", json_as_text(node));
        Submission submission = {.target = remote->target,
                                 .name = "trialbox-forget",
                                 .folder = "/",
                                 .size = {1, JOB_RESERVE, WORKER_TIME},
                                 .exact = true,
                                 .own = ARGV("--output=/dev/null", there),
                                 .words = ARGV("forget", id)};
        AUTO_FREE char *job = slurm_submit(&submission, error);
        if (!job)
            return false;
    }
    return true;
}

const Driver slurm_driver = {check, start, advance, cancel, delete_copy};
