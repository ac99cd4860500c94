/* remote.json: where a run has been. */
#include "run/remote/remote.h"
#include "util/files.h"

cJSON *remote_state_read(const char *folder, Error *error) {
    AUTO_FREE char *path = path_join(folder, "remote.json");
    cJSON *history;
    if (!json_read_fresh(path, &history, error))
        return NULL;
    if (!history || cJSON_IsObject(history))
        return history ? history : cJSON_CreateObject();
    json_free(&history);
    error_set(error, "%s is damaged", path);
    return NULL;
}

bool remote_state_write(const char *folder, const cJSON *history, Error *error) {
    AUTO_FREE char *path = path_join(folder, "remote.json");
    AUTO_BUFFER text = {0};
    json_print_indented(&text, history);
    return file_replace(path, text.data, text.length, error);
}

cJSON *remote_state_copy(cJSON *history, const cJSON *target) {
    cJSON *copies = json_get(history, "copies");
    if (!cJSON_IsArray(copies))
        copies = json_set(history, "copies", cJSON_CreateArray());
    for (cJSON *copy = copies->child; copy; copy = copy->next)
        if (cJSON_Compare(json_get(copy, "target"), target, true))
            return copy;
    cJSON *copy = cJSON_CreateObject();
    json_set(copy, "target", cJSON_Duplicate(target, true));
    cJSON_AddItemToArray(copies, copy);
    return copy;
}

bool remote_state_begin(const char *folder, const cJSON *target, Error *error) {
    AUTO_JSON *history = remote_state_read(folder, error);
    bool here = same_text(json_text(target, "on", "local"), "local");
    if (!history || (here && !history->child))
        return history;
    json_set(history, "target", cJSON_Duplicate(target, true));
    json_set_text(history, "stopped", NULL);
    if (!here)
        remote_state_copy(history, target);
    return remote_state_write(folder, history, error);
}
