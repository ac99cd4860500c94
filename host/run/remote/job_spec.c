/* A job spec: all that a worker is told. It holds no key.
 *
 *   trialbox, target, name   our version; where it goes; and what its jobs are called
 *   run, total, locations    the run's id, its trials, and where they may be
 *   plan_memory              what the submitter took to hold the plan
 *   jobs, trial, alone       trials at once in a worker; the most that one takes; one worker only
 *   budget, prices, home     what the submitter's command line, files and account gave the plan
 *   variables, files         where the keys and secrets are, on the submitter's machine
 *   prove, allow_drift       whether tasks are still to be proved; whether pins may differ
 *   round, journal           this round's name, and the size of the journal when it began
 *   missing, left, shares    its trials, as pairs of a first and a count; their number; the shards
 *   idle, excluded, trouble  rounds in a row with no row; nodes that failed; the last such failure
 *   array, ender             the ids of the round's job array, and of the job that collects it */
#include "results/output/call.h"
#include "run/remote/driver.h"
#include "util/files.h"

#include <sys/resource.h>

static void set_random(cJSON *job_spec, const char *key, const char *prefix) {
    AUTO_FREE char *text = format_text("%s%08x%04x", prefix, arc4random(), arc4random() >> 16);
    json_set_text(job_spec, key, text);
}

cJSON *job_spec_make(const Remote *remote, const Run *run, Error *error) {
    const Plan *plan = run->plan;
    cJSON *job_spec = built_in_call(&(BuiltIn){.name = "trialbox.remote"}, "needs",
                                    cJSON_Duplicate(plan->summary, true), error);
    if (!job_spec)
        return nullptr;
    json_set_text(job_spec, "trialbox", VERSION);
    json_set_text(job_spec, "run", plan->id.hex);
    json_set_copy(job_spec, "target", remote->target);
    set_random(job_spec, "name", "trialbox-");
    json_set_number(job_spec, "total", (double)plan_total(plan));
    json_set_number(job_spec, "first_total", (double)plan_first_total(plan));
    json_set_number(job_spec, "jobs", (double)run->jobs);
    struct rusage own = {};
    getrusage(RUSAGE_SELF, &own);
    json_set_number(job_spec, "plan_memory", (double)own.ru_maxrss * KIB);
    json_set_copy(job_spec, "budget", plan->budget);
    AUTO_JSON *prices = plan_call(plan, "prices", nullptr, IGNORED);
    json_set_copy(job_spec, "prices", prices);
    json_set_text(job_spec, "home", getenv("HOME"));
    json_set(job_spec, "prove", cJSON_CreateBool(remote->proves));
    json_set(job_spec, "allow_drift", cJSON_CreateBool(plan->allow_drift));
    return job_spec;
}

bool job_spec_write(const Remote *remote, Error *error) {
    AUTO_FREE char *path = path_join(remote->folder, JOB_SPEC_FILE);
    AUTO_BUFFER text = {};
    json_print(&text, remote->job_spec);
    return file_replace(path, text.data, text.length, error);
}

/* The earlier round's shards go only when the rows that were taken from them are on the disk. */
bool job_spec_new_round(Remote *remote, uint64_t shard_count, Error *error) {
    cJSON *job_spec = remote->job_spec;
    AUTO_FREE char *earlier =
        json_get(job_spec, "round") ? round_path(remote->folder, job_spec, "") : nullptr;
    off_t size = lseek(remote->writer->journal, 0, SEEK_END);
    if (size < 0 || fdatasync(remote->writer->journal) < 0)
        return fail_errno(error, "can't write to %s", remote->folder);
    set_random(job_spec, "round", "");
    json_set_number(job_spec, "journal", (double)size);
    json_set(job_spec, "missing", trials_as_ranges(remote->wanted, json_count(job_spec, "total")));
    json_set_number(job_spec, "left", (double)remote->left);
    json_set_number(job_spec, "shares", (double)shard_count);
    remote->taken = 0;
    AUTO_FREE char *folder = round_path(remote->folder, job_spec, "");
    if (!folder_make_all(folder, 0700, error) || !job_spec_write(remote, error))
        return false;
    if (earlier)
        remove_tree(AT_FDCWD, earlier, IGNORED);
    return true;
}

/* A shard is a stretch of the plan, so the arms of one task mostly meet the same node. */
uint8_t *job_spec_trials(const cJSON *job_spec, uint64_t shard_index) {
    uint64_t total = json_count(job_spec, "total"), place = 0;
    uint64_t left = json_count(job_spec, "left");
    uint64_t shard_count = (uint64_t)json_number(job_spec, "shares", 1);
    uint64_t from = shard_index == ALL_SHARDS ? 0 : left * shard_index / shard_count;
    uint64_t to = shard_index == ALL_SHARDS ? left : left * (shard_index + 1) / shard_count;
    uint8_t *chosen = allocate(total, 1);
    for (const cJSON *pair = json_first(json_get(job_spec, "missing")); pair && pair->next;
         pair = pair->next->next) {
        uint64_t first = (uint64_t)pair->valueint, count = (uint64_t)pair->next->valueint;
        for (uint64_t i = first; i < total && i - first < count && place < to; i++, place++)
            chosen[i] = place >= from;
    }
    return chosen;
}

bool job_spec_check_machine(const cJSON *job_spec, Error *error) {
    const char *version = json_text(job_spec, "trialbox", "");
    if (!same_text(version, VERSION))
        return fail(error, "%s has trialbox " VERSION ", and the run was sent by %s", node_name(),
                    version);
    const Site *site = site_load(error);
    return site && location_check(json_get(job_spec, "locations"), site->policy->location,
                                  node_name(), error);
}
