/* Removing what other machines hold of a run. */

#include "run/lock.h"
#include "run/remote/driver.h"
#include "store/gc.h"

static bool delete_one_copy(const cJSON *copy, const char *id, Error *error) {
    AUTO_REMOTE remote = {};
    return remote_set_target(&remote, cJSON_Duplicate(json_get(copy, "target"), true), error) &&
           (!remote.driver || remote.driver->delete_copy(&remote, copy, id, error));
}

bool remote_check_idle(const char *folder, Error *error) {
    AUTO_JSON *job_spec = nullptr;
    return job_spec_read(folder, &job_spec, error) &&
           (!job_spec || fail(error, "%s is still running on %s; `trialbox cancel` it first",
                              folder, json_text(json_get(job_spec, "target"), "on", "")));
}

bool remote_delete_copies(const char *folder, const cJSON *recorded, Error *error) {
    AUTO_JSON *state = remote_state_read(folder, error);
    cJSON *copies = json_get(state, "copies");
    if (!state || !remote_check_idle(folder, error))
        return false;
    while (json_first(copies)) {
        if (!delete_one_copy(copies->child, lock_id(recorded), error))
            return fail_within(error, "can't remove its copy on %s",
                               json_text(json_get(copies->child, "target"), "on", ""));
        cJSON_DeleteItemFromArray(copies, 0);
        if (!remote_state_write(folder, state, error))
            return false;
    }
    return true;
}

bool worker_delete_copy(const char *id, Error *error) {
    AUTO_STORE store = {};
    return (digest_parse(id, &(Digest){}) || fail(error, "\"%s\" is not a run's id", id)) &&
           store_open(&store, error) && store_forget_foreign_run(&store, id, error);
}
