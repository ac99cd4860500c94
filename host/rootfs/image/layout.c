#include "rootfs/image/layout.h"

#include "rootfs/image/users.h"

#define NOBODY 65534
#define TIME_MAX (UINT64_C(1000000000) * UINT32_MAX)

mode_t stored_mode(const Node *node) {
    return (node->mode & 01777) | (node->kind == ENTRY_FOLDER ? 0700 : 0400);
}

bool stored_as(const Node *file, const struct stat *status) {
    Entry found;
    entry_describe(&found, ENTRY_FILE, "", status);
    return status->st_mode == (S_IFREG | stored_mode(file)) && found.size == file->size &&
           found.time == file->time;
}

/* A time before 1970 has wrapped around. */
Node node_of_entry(const Entry *entry) {
    return (Node){.kind = entry->kind,
                  .mode = entry->kind == ENTRY_LINK ? 0777 : entry->mode | entry->set_id,
                  .uid = entry->uid < IMAGE_ID_COUNT ? entry->uid : NOBODY,
                  .gid = entry->gid < IMAGE_ID_COUNT ? entry->gid : NOBODY,
                  .size = entry->size,
                  .time = entry->time <= TIME_MAX ? entry->time : 0};
}

Node node_of_item(const Item *item) {
    return (Node){.kind = item->kind,
                  .mode = item->mode,
                  .size = item->size,
                  .time = item->time <= TIME_MAX ? item->time : 0,
                  .place = DATA_IN_LAYER};
}

void entry_of_node(Entry *entry, const Node *node, const char *path) {
    off_t size = (off_t)(node->kind == ENTRY_LINK ? strlen(node->data) : node->size);
    entry_describe(entry, node->kind, path,
                   &(struct stat){.st_mode = stored_mode(node), .st_size = size});
    entry->time = node->time;
}

cJSON *config_to_json(const ImageConfig *config) {
    cJSON *json = cJSON_CreateObject();
    json_set_number(json, "format", IMAGE_FORMAT);
    json_set(json, "variables", json_new_strings(&config->variables));
    json_set_text(json, "workdir", config->workdir);
    json_set_text(json, "user", config->user);
    json_set(json, "shell", json_new_strings(&config->shell));
    json_set(json, "triggers", cJSON_CreateBool(config->has_triggers));
    json_set_copy(json, "startup", config->startup);
    return json;
}

Digest image_config_digest(const ImageConfig *config) {
    AUTO_JSON *json = config_to_json(config);
    AUTO_BUFFER text = {};
    json_print(&text, json);
    return digest_of(text.data, text.length);
}

bool config_from_json(const cJSON *json, ImageConfig *config, Error *error) {
    if (json_number(json, "format", 0) != IMAGE_FORMAT)
        return fail(error, "the image is not of format %d, which this version reads", IMAGE_FORMAT);
    ImageConfig read = {.workdir = (char *)json_text(json, "workdir", nullptr),
                        .user = (char *)json_text(json, "user", nullptr),
                        .has_triggers = json_flag(json, "triggers"),
                        .startup = json_get(json, "startup")};
    if (read.startup && !cJSON_IsObject(read.startup))
        return fail(error, "the image's configuration is damaged");
    image_config_copy(config, &read);
    JSON_EACH (item, json_get(json, "variables"))
        if (cJSON_IsString(item) && strchr(item->valuestring, '='))
            strings_add(&config->variables, item->valuestring);
    JSON_EACH (item, json_get(json, "shell"))
        if (cJSON_IsString(item))
            strings_add(&config->shell, item->valuestring);
    return true;
}
