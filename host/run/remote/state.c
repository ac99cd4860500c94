/* remote.json: a run's last target, and the machines that hold copies of it. */
#include "run/remote/remote.h"
#include "util/files.h"

cJSON *remote_state_read(const char *folder, Error *error) {
    AUTO_FREE char *path = path_join(folder, "remote.json");
    cJSON *state;
    if (!json_read_fresh(path, &state, error))
        return nullptr;
    if (!state || cJSON_IsObject(state))
        return state ? state : cJSON_CreateObject();
    json_free(&state);
    return fail_as(nullptr, error, "%s is damaged", path);
}

bool remote_state_write(const char *folder, const cJSON *state, Error *error) {
    AUTO_FREE char *path = path_join(folder, "remote.json");
    return json_write_file(path, state, error);
}

cJSON *remote_state_copy(cJSON *state, const cJSON *target) {
    cJSON *copies = json_list_at(state, "copies");
    for (cJSON *copy = copies->child; copy; copy = copy->next)
        if (cJSON_Compare(json_get(copy, "target"), target, true))
            return copy;
    cJSON *copy = json_append_object(copies);
    json_set_copy(copy, "target", target);
    return copy;
}

bool remote_state_begin(const char *folder, const cJSON *target, Error *error) {
    AUTO_JSON *state = remote_state_read(folder, error);
    bool here = same_text(json_text(target, "on", "local"), "local");
    if (!state || (here && !state->child))
        return state;
    json_set_copy(state, "target", target);
    json_set_text(state, "stopped", nullptr);
    if (!here)
        remote_state_copy(state, target);
    return remote_state_write(folder, state, error);
}
