/* `trialbox image list` and `trialbox image remove`. */
#include "cli/command.h"
#include "results/output/output.h"
#include "rootfs/image/names.h"
#include "store/gc.h"

#include <time.h>

/* One that can't be opened is listed all the same, so that it can be found and removed. */
static cJSON *describe(const Store *store, const char *name, const Digest *layer) {
    cJSON *row = cJSON_CreateObject();
    AUTO_FREE char *id = format_text("%.12s", layer->hex);
    AUTO_FREE char *path = store_layer_path(store, layer);
    AUTO_IMAGE image = {};
    struct stat status;
    Error error;
    json_set_text(row, "name", name);
    json_set_text(row, "id", id);
    json_set_text(row, "digest", layer->hex);
    if (!image_peek(store, layer, &image, &error)) {
        json_set_text(row, "error", error.text);
        text_print(stderr, "trialbox: %s\n", error.text);
        return row;
    }
    json_set_number(row, "size", (double)image.size);
    json_set_number(row, "entries", (double)image.entries);
    json_set_number(row, "owned_size", (double)image.owned_size);
    if (stat(path, &status) == 0 && status.st_ctime <= time(nullptr))
        json_set_number(row, "seconds", (double)(time(nullptr) - status.st_ctime));
    json_set_text(row, "user", image.config.user);
    json_set_text(row, "workdir", image.config.workdir);
    json_set(row, "env", json_new_strings(&image.config.variables));
    return row;
}

bool cli_image_list(const Arguments *arguments, Error *error) {
    AUTO_STORE store = {};
    AUTO_STRINGS names = {};
    AUTO_STRINGS named = {};
    AUTO_STRINGS all = {};
    AUTO_JSON *rows = cJSON_CreateArray();
    Digest layer;
    if (!store_open(&store, error) || !image_names(&store, &names, error) ||
        (option_given(arguments, "all") && !image_layers(&store, &all, error)))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        if (image_name_find(&store, names.items[i], &layer)) {
            cJSON_AddItemToArray(rows, describe(&store, names.items[i], &layer));
            strings_add(&named, layer.hex);
        }
    }
    for (size_t i = 0; i < all.count; i++)
        if (!strings_contain(&named, all.items[i]) && digest_parse(all.items[i], &layer))
            cJSON_AddItemToArray(rows, describe(&store, nullptr, &layer));
    OutputRequest request = {.built_in = "listing",
                             .command = arguments->command->name,
                             .format = option_text(arguments, "format", "text"),
                             .input = rows};
    return output_print(&(Dataset){}, &request, error);
}

/* By its digest, an image loses all its names. */
static bool remove_names(const Store *store, const char *given, const Digest *layer, Error *error) {
    AUTO_STRINGS names = {};
    Digest named;
    if (image_name_find(store, given, &named))
        return image_name_remove(store, given, error);
    bool ok = image_names(store, &names, error);
    for (size_t i = 0; ok && i < names.count; i++)
        if (image_name_find(store, names.items[i], &named) && same_text(named.hex, layer->hex))
            ok = image_name_remove(store, names.items[i], error);
    return ok;
}

/* All are found first, so that a mistake in one name removes nothing. */
bool cli_image_remove(const Arguments *arguments, Error *error) {
    const Strings *given = &arguments->operands;
    AUTO_STORE store = {};
    AUTO_FREE Digest *layers = allocate(given->count, sizeof *layers);
    bool ok = store_open(&store, error);
    for (size_t i = 0; ok && i < given->count; i++)
        ok = image_find(&store, given->items[i], &layers[i], error);
    for (size_t i = 0; ok && i < given->count; i++)
        ok = remove_names(&store, given->items[i], &layers[i], error);
    for (size_t i = 0; ok && i < given->count; i++)
        if ((ok = store_release_layer(&store, &layers[i], error)))
            text_print(
                stdout, "removed %s%s\n", given->items[i],
                layer_is_image(&store, &layers[i])
                    ? "; its files stay, since another name or image, a run or a command needs them"
                    : "");
    return ok;
}
