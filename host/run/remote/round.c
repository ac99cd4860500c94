/* Taking a round's rows into the journal, each once, and deciding what follows. Any step may be cut
 * off and done again: the journal's rows past the size in the job spec are the ones taken. */
#include "results/attempts.h"
#include "results/output/call.h"
#include "run/lock.h"
#include "run/remote/driver.h"
#include "run/remote/keys.h"
#include "run/remote/status.h"
#include "util/files.h"

bool round_open(Remote *remote, Error *error) {
    AUTO_FREE char *path = path_join(remote->folder, "journal.jsonl");
    AUTO_TAIL tail = tail_open(path, json_count(remote->job_spec, "journal"),
                               json_count(remote->job_spec, "total"));
    free(remote->wanted);
    remote->wanted = job_spec_trials(remote->job_spec, ALL_SHARDS);
    remote->left = remote->taken = 0;
    for (; tail_next(&tail); remote->taken++)
        remote->wanted[tail.index] = false;
    for (uint64_t index = 0; index < tail.total; index++)
        remote->left += remote->wanted[index];
    return tail_check(&tail, error);
}

/* A worker makes a folder even for a trial with no files, so one that is gone has been moved. */
static bool move_files(const char *from, const char *to, Error *error) {
    AUTO_FREE char *parent = path_parent(to);
    if (rename(from, to) == 0 || (errno == ENOENT && access(from, F_OK) < 0))
        return true;
    return folder_make_all(parent, 0777, error) && remove_tree(AT_FDCWD, to, error) &&
           (rename(from, to) == 0 || fail_errno(error, "can't move %s", from));
}

bool round_take(Remote *remote, const cJSON *row, uint64_t index, const char *files, Error *error) {
    if (!remote->wanted[index])
        return true;
    AUTO_FREE char *id = job_spec_trial_id(remote->job_spec, index);
    AUTO_FREE char *place = format_text("%s/trials/%s", remote->folder, id);
    if (!move_files(files, place, error) || !attempts_take_out(remote->folder, id, place, error) ||
        !writer_add_row(remote->writer, row, &(Strings){}, error))
        return false;
    remote->wanted[index] = false;
    remote->left--;
    remote->taken++;
    return true;
}

bool round_gather(Remote *remote, Error *error) {
    AUTO(shards_free) Shards shards = {};
    if (!shards_list(remote->folder, remote->job_spec, &shards, error))
        return false;
    for (size_t i = shards.count; i--;) {
        AUTO_TAIL tail = tail_open_shard(remote->folder, remote->job_spec, shards.items[i], 0);
        AUTO_FREE char *trials =
            shard_path(remote->folder, remote->job_spec, shards.items[i], "trials");
        AUTO_CLOSE int refreshed = open_fresh(trials);
        while (tail_next(&tail)) {
            AUTO_FREE char *id = job_spec_trial_id(remote->job_spec, tail.index);
            AUTO_FREE char *files = path_join(trials, id);
            if (!round_take(remote, tail.row, tail.index, files, error))
                return false;
        }
        if (!tail_check(&tail, error))
            return false;
    }
    return true;
}

static bool note_drift(const Remote *remote, const cJSON *drift, Error *error) {
    if (!json_first(drift))
        return true;
    AUTO_JSON *recorded = run_folder_read_plan(remote->folder, error);
    cJSON *lock = json_get(recorded, "lock"), *label = json_get(recorded, "label");
    if (!recorded || !lock_check(recorded, error))
        return false;
    JSON_EACH (line, drift)
        json_append_once(json_list_at(lock, "drift"), json_as_text(line));
    if (json_flag(label, "reproducible"))
        json_set_text(label, "reproducible", "on another machine, trials used what is not pinned");
    return run_folder_write_plan(remote->folder, recorded, error);
}

/* The trialbox.RoundEnd of remote.lua. */
static cJSON *weigh_round(const Remote *remote, const char *stop, Error *error) {
    AUTO(shards_free) Shards shards = {};
    if (!shards_list(remote->folder, remote->job_spec, &shards, error))
        return nullptr;
    cJSON *round = cJSON_CreateObject(), *statuses = cJSON_AddArrayToObject(round, "statuses");
    for (size_t i = 0; i < shards.count; i++)
        cJSON_AddItemToArray(statuses,
                             status_read(remote->folder, remote->job_spec, shards.items[i]));
    json_set_copy(round, "spec", remote->job_spec);
    json_set_number(round, "taken", (double)remote->taken);
    json_set_text(round, "stop", stop);
    return built_in_call(&(BuiltIn){.name = "trialbox.remote"}, "end_round", round, error);
}

bool round_conclude(Remote *remote, const char *stop, Error *error) {
    AUTO_JSON *state = remote_state_read(remote->folder, error);
    AUTO_JSON *end = state ? weigh_round(remote, stop, error) : nullptr;
    JSON_EACH (node, json_get(end, "nodes"))
        json_append_once(json_list_at(remote_state_copy(state, remote->target), "nodes"),
                         json_as_text(node));
    json_merge(&remote->job_spec, json_get(end, "spec"));
    if (!end || !remote_state_write(remote->folder, state, error) ||
        !note_drift(remote, json_get(end, "drift"), error))
        return false;
    stop = json_text(end, "stop", nullptr);
    return (remote->left && !stop) || round_close(remote, stop, error);
}

/* A worker that was thought lost may still be writing under work/, so that is only tried. */
bool round_close(Remote *remote, const char *why, Error *error) {
    AUTO_JSON *state = remote_state_read(remote->folder, error);
    AUTO_FREE char *job_spec = path_join(remote->folder, JOB_SPEC_FILE);
    AUTO_FREE char *work = path_parent(job_spec);
    const char *trouble = json_text(remote->job_spec, "trouble", nullptr);
    AUTO_FREE char *told =
        format_text("%s%s%s", why ? why : "", trouble ? "; " : "", trouble ? trouble : "");
    if (!state || !writer_finish(remote->writer, error))
        return false;
    json_set_text(state, "stopped", remote->left ? told : nullptr);
    if (!remote_state_write(remote->folder, state, error) ||
        !remove_tree(AT_FDCWD, job_spec, error))
        return false;
    keys_remove(remote->folder);
    remove_tree(AT_FDCWD, work, IGNORED);
    json_free(&remote->job_spec);
    return remote_unlock(remote, error);
}
