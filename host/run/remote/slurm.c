/* A run on Slurm. A round is a job array, with a task for each shard, and one small collector job
 * that Slurm starts when all of those have ended, however they did. The collector records their
 * rows and submits the next round. All of a run's jobs have one name, by which they are found.
 *
 * plugins/trialbox/slurm/ sizes the jobs, and words and reads Slurm's commands. */
#include "results/output/call.h"
#include "run/remote/driver.h"
#include "run/remote/keys.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

/* sbatch itself keeps trying for two minutes when the queue is full. */
#define COMMAND_TIMEOUT (5 * MINUTE)
#define CANCEL_TIMEOUT (2 * MINUTE)
#define IDLE_PAUSE (SECOND / 5)

/* Slurm's commands get only a short list of our environment variables, since Slurm may record a
 * job's environment, and ours holds API keys. */
static cJSON *run_command(void *, const cJSON *command, Error *error) {
    AUTO_STRINGS environment = {};
    for (const char *const *name =
             ARGV("PATH", "HOME", "USER", "LOGNAME", "LD_LIBRARY_PATH", "KRB5CCNAME", "SLURM_CONF",
                  "SLURM_CONF_SERVER", "SBATCH_ACCOUNT", "SBATCH_PARTITION", "SBATCH_QOS",
                  "SBATCH_RESERVATION", "SBATCH_CONSTRAINT", JOB_KEY_VARIABLE);
         *name; name++)
        if (getenv(*name))
            strings_set_variable(&environment, *name, getenv(*name));
    strings_set_variable(&environment, "LC_MESSAGES", "C");
    AUTO_STRINGS argv = json_strings(json_get(command, "argv"));
    AUTO_BUFFER input = {};
    AUTO_BUFFER output = {};
    json_add_bytes(&input, json_text(command, "input", ""));
    /* Its own session shields it from Ctrl-C, which could leave a job whose id we never saw. */
    Program program = {.argv = (const char *const *)argv.items,
                       .environment = environment.items,
                       .own_group = true,
                       .timeout = COMMAND_TIMEOUT};
    return process_run(&program, &input, &output, error)
               ? json_new_text(buffer_text(&output), output.length)
               : nullptr;
}

static cJSON *new_round(void *context, const cJSON *shard_count, Error *error) {
    Remote *remote = context;
    return job_spec_new_round(remote, (uint64_t)shard_count->valueint, error)
               ? cJSON_Duplicate(json_get(remote->job_spec, "round"), true)
               : nullptr;
}

static cJSON *record_jobs(void *context, const cJSON *ids, Error *error) {
    Remote *remote = context;
    json_merge(&remote->job_spec, ids);
    return native_done(job_spec_write(remote, error));
}

/* Calls a function of slurm/init.lua with a trialbox.SlurmRun. Takes over `more`, or nullptr. */
static cJSON *call_slurm(Remote *remote, const char *function, cJSON *more, Error *error) {
    static const NativeFunction natives[] = {
        {"run", run_command}, {"new_round", new_round}, {"record_jobs", record_jobs}, {}};
    AUTO_FREE char *self = realpath("/proc/self/exe", nullptr);
    cJSON *run = more ? more : cJSON_CreateObject();
    json_set_copy(run, "target", remote->target);
    json_set_copy(run, "spec", remote->job_spec);
    json_set_text(run, "folder", remote->folder);
    json_set_number(run, "left", (double)remote->left);
    json_set_text(run, "program", self ? self : "trialbox");
    json_set_number(run, "uid", getuid());
    json_set_number(run, "reserve", JOB_RESERVE);
    json_set_number(run, "shards_max", SHARDS_MAX);
    return built_in_call(&(BuiltIn){"trialbox.slurm", natives, remote}, function, run, error);
}

static bool tell_slurm(Remote *remote, const char *function, Error *error) {
    AUTO_JSON *done = call_slurm(remote, function, nullptr, error);
    return done;
}

uint64_t slurm_time_left(void) {
    AUTO_JSON *left = call_slurm(&(Remote){}, "time_left", nullptr, IGNORED);
    return cJSON_IsNumber(left) ? (uint64_t)left->valuedouble : NEVER;
}

/* Each node checks its own location when it gets work. */
static bool check(Remote *remote, const cJSON *, Error *error) {
    return tell_slurm(remote, "check", error);
}

static bool submit_or_close(Remote *remote, Error *error) {
    if (tell_slurm(remote, "submit_round", error))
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
           json_number(remote->job_spec, "shares", 0), json_text(remote->job_spec, "name", ""));
    return true;
}

static bool end_round(Remote *remote, Error *error) {
    AUTO_JSON *answer = call_slurm(remote, "was_cancelled", nullptr, IGNORED);
    bool cancelled = cJSON_IsTrue(answer);
    if (job_spec_check_machine(remote->job_spec, error))
        return round_gather(remote, error) &&
               round_conclude(remote, cancelled ? "its jobs were cancelled" : nullptr, error) &&
               (!remote->job_spec || submit_or_close(remote, error));
    /* This node may not handle the run's data, which includes its rows. Another must collect. */
    json_append_once(json_list_at(remote->job_spec, "excluded"), node_name());
    json_set_text(remote->job_spec, "trouble", error->text);
    return job_spec_write(remote, error) && tell_slurm(remote, "submit_collector", error);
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
    uint64_t now = clock_now();
    remote->next_poll = now + smaller(2 * SECOND + (now - remote->attached) / 20, MINUTE);
    *remote->waiting = '\0';
    AUTO_JSON *queue = call_slurm(remote, "read_queue", nullptr, error);
    if (!queue) {
        remote_note_waiting(remote, "Slurm: %s", error->text);
        return remote->reconnects;
    }
    bool has_jobs = json_flag(queue, "has_jobs");
    if (json_get(queue, "waits_for"))
        remote_note_waiting(remote, "Slurm to start its jobs (%s)",
                            json_text(queue, "waits_for", ""));
    if (!has_jobs && !remote->writer) {
        if (!remote_lock(remote, 0, error))
            return false;
        if (remote->writer)
            return (!remote->job_spec || poll_queue(remote, error)) && remote_unlock(remote, error);
    }
    remote->seen_working = has_jobs || !remote->writer;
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
    if (!tell_slurm(remote, "cancel", error))
        return false;
    bool has_jobs = true;
    for (uint64_t until = clock_now() + CANCEL_TIMEOUT; has_jobs && clock_now() < until;) {
        fiber_wait(clock_now() + SECOND);
        AUTO_JSON *queue = call_slurm(remote, "read_queue", nullptr, error);
        if (!queue)
            return false;
        has_jobs = json_flag(queue, "has_jobs");
    }
    return round_gather(remote, error) && round_conclude(remote, "it was cancelled", error);
}

static bool delete_copy(Remote *remote, const cJSON *copy, const char *id, Error *error) {
    cJSON *given = cJSON_CreateObject();
    json_set_copy(given, "nodes", json_get(copy, "nodes"));
    json_set_text(given, "id", id);
    AUTO_JSON *done = call_slurm(remote, "delete_copy", given, error);
    return done;
}

const Driver slurm_driver = {check, start, advance, cancel, delete_copy};
