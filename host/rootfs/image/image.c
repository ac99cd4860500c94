#include "rootfs/image/layout.h"
#include "rootfs/image/names.h"
#include "util/files.h"

#define DIGITS_MIN 12
#define LINKS_MAX 40
#define OWNERS_SIZE_MAX GIB
/* Docker's defaults for a health check. */
#define HEALTH_PERIOD (30 * SECOND)
#define HEALTH_RETRIES 3
#define HEALTH_TIME_MAX ((double)HOUR)

void image_config_copy(ImageConfig *to, const ImageConfig *from) {
    *to = (ImageConfig){.workdir = from->workdir ? copy_text(from->workdir) : nullptr,
                        .user = from->user ? copy_text(from->user) : nullptr,
                        .has_triggers = from->has_triggers,
                        .startup = cJSON_Duplicate(from->startup, true)};
    strings_add_all(&to->variables, &from->variables);
    strings_add_all(&to->shell, &from->shell);
}

void image_config_free(ImageConfig *config) {
    strings_free(&config->variables);
    strings_free(&config->shell);
    free(config->workdir);
    free(config->user);
    cJSON_Delete(config->startup);
    *config = (ImageConfig){};
}

static void set_startup(ImageConfig *config, const char *key, cJSON *value) {
    config->startup = config->startup ? config->startup : cJSON_CreateObject();
    cJSON_DeleteItemFromObjectCaseSensitive(config->startup, key);
    if (value)
        json_set(config->startup, key, value);
    if (!config->startup->child)
        json_free(&config->startup);
}

void image_config_set_words(ImageConfig *config, const char *key, const Strings *words) {
    /* To Docker, [""] is no entrypoint too. */
    bool is_none = !words->count || (words->count == 1 && !*words->items[0]);
    set_startup(config, key, is_none ? nullptr : json_new_strings(words));
}

void image_config_add_shell_form(const ImageConfig *config, const char *text, Strings *words) {
    if (config->shell.count)
        strings_add_all(words, &config->shell);
    else
        strings_add_each(words, ARGV("/bin/sh", "-c"));
    strings_add(words, text);
}

void image_config_set_healthcheck(ImageConfig *config, const Strings *words,
                                  HealthOptions options) {
    double timeout = (double)(options.timeout ? options.timeout : HEALTH_PERIOD);
    double interval = (double)(options.interval ? options.interval : HEALTH_PERIOD);
    double retries = (double)(options.retries ? options.retries : HEALTH_RETRIES);
    double time = (double)options.start_period + retries * (interval + timeout);
    cJSON *check = words->count ? cJSON_CreateObject() : nullptr;
    if (check) {
        json_set(check, "ready", json_new_strings(words));
        json_set_number(check, "timeout", timeout < HEALTH_TIME_MAX ? timeout : HEALTH_TIME_MAX);
        json_set_number(check, "time", time < HEALTH_TIME_MAX ? time : HEALTH_TIME_MAX);
    }
    set_startup(config, "healthcheck", check);
}

void image_free(Image *image) {
    image_config_free(&image->config);
    buffer_free(&image->owners);
    strings_free(&image->stack);
    *image = (Image){};
}

bool layer_is_image(const Store *store, const Digest *layer) {
    AUTO_CLOSE int top = layer_open_top(store, layer);
    return top >= 0 && faccessat(top, CONFIG_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool image_open_layer(const Store *store, const Digest *layer, Image *image, Error *error) {
    const char *damage = store_has_layer(store, layer) ? nullptr : store_damage(store, layer);
    if (damage)
        return fail(error, "the image %.12s is damaged (%s); make it again", layer->hex, damage);
    return image_peek(store, layer, image, error);
}

static bool read_metadata(const Store *store, const Digest *layer, const char *file, Image *image,
                          Error *error) {
    *image = (Image){.layer = *layer};
    AUTO_FREE char *folder = store_layer_path(store, &image->layer);
    AUTO_FREE char *config = path_join(folder, file);
    AUTO_FREE char *owners = path_join(folder, OWNERS_FILE);
    AUTO_JSON *json = json_read_file(config, CONFIG_SIZE_MAX, error);
    if (!json || !config_from_json(json, &image->config, error) ||
        !file_read(owners, OWNERS_SIZE_MAX, &image->owners, error)) {
        image_free(image);
        return false;
    }
    image->size = json_count(json, "size");
    image->entries = json_count(json, "entries");
    image->owned_size = json_count(json, "owned_size");
    image->stack = json_strings(json_get(json, "beneath"));
    return true;
}

bool image_peek(const Store *store, const Digest *layer, Image *image, Error *error) {
    Digest name = *layer; /* which may be the image's own */
    *image = (Image){};
    if (!layer_is_image(store, &name))
        return fail(error, "your store has no image %.12s", name.hex);
    bool read = read_metadata(store, &name, CONFIG_FILE, image, error);
    strings_free(&image->stack); /* one from a pack may claim anything */
    return read;
}

Digest stack_cache_key(const Digest *cache_key) {
    Hasher hasher = hasher_of("stack");
    hasher_add_text(&hasher, cache_key->hex);
    return hasher_finish(&hasher);
}

bool stack_open(const Store *store, const Digest *top, Image *image, Error *error) {
    if (!read_metadata(store, top, STACK_FILE, image, error))
        return false;
    strings_add(&image->stack, top->hex);
    if (store_has_layers(store, &image->stack))
        return true;
    image_free(image);
    return fail(error, "a layer beneath %.12s is gone or damaged", top->hex);
}

bool stack_cache_lookup(const Store *store, const Digest *cache_key, Image *image) {
    Digest own_key = stack_cache_key(cache_key), top;
    return store_cache_lookup(store, &own_key, &top) && stack_open(store, &top, image, IGNORED);
}

void image_add_layers(const Image *image, Layers *layers) {
    Digest layer;
    for (size_t i = 0; i < image->stack.count; i++)
        if (digest_parse(image->stack.items[i], &layer))
            layers_add(layers, LAYER_BASE, &layer);
    if (!image->stack.count)
        layers_add(layers, LAYER_BASE, &image->layer);
}

bool image_cache_lookup(const Store *store, const Digest *cache_key, Image *image) {
    Digest layer;
    return store_cache_lookup(store, cache_key, &layer) &&
           image_open_layer(store, &layer, image, IGNORED);
}

static bool find_by_digits(const Store *store, const char *digits, Digest *layer) {
    AUTO_STRINGS all = {};
    size_t found = 0;
    if (digest_parse(digits, layer))
        return layer_is_image(store, layer);
    if (strlen(digits) >= DIGITS_MIN && image_layers(store, &all, IGNORED))
        for (size_t i = 0; i < all.count; i++)
            found += starts_with(all.items[i], digits) && digest_parse(all.items[i], layer);
    return found == 1;
}

bool image_find(const Store *store, const char *name, Digest *layer, Error *error) {
    if (image_name_find(store, name, layer) || find_by_digits(store, name, layer))
        return true;
    AUTO_STRINGS names = {};
    Suggestion suggestion = {.word = name};
    if (!image_names(store, &names, error))
        return false;
    for (size_t i = 0; i < names.count; i++)
        suggestion_consider(&suggestion, names.items[i]);
    return fail(error, "you have no image \"%s\"%s", name,
                suggestion.best ? suggestion_phrase(&suggestion).text
                                : "; see trialbox image list");
}

bool image_open(const Store *store, const char *name, Image *image, Error *error) {
    Digest layer;
    return image_find(store, name, &layer, error) && image_open_layer(store, &layer, image, error);
}

char *path_resolve_with(LinkReader read_link, void *context, const char *path) {
    AUTO_BUFFER done = {};
    AUTO_FREE char *left = copy_text(path);
    int links = 0;
    for (char *rest = left; rest;) {
        const char *name = strsep(&rest, "/");
        size_t parent = done.length;
        if (same_text(name, "..") && done.length)
            buffer_resize(&done, (size_t)(strrchr(done.data, '/') - done.data));
        if (!*name || same_text(name, ".") || same_text(name, ".."))
            continue;
        buffer_printf(&done, "/%s", name);
        char target[PATH_MAX] = "";
        if (!read_link(context, done.data, target) || ++links > LINKS_MAX)
            continue;
        buffer_resize(&done, *target == '/' ? 0 : parent);
        AUTO_FREE char *earlier = left;
        rest = left = format_text("%s/%s", target, rest ? rest : "");
    }
    return copy_text(done.length ? done.data : "/");
}

static bool read_link_beneath(void *top, const char *path, char target[PATH_MAX]) {
    AUTO_CLOSE int fd =
        *(int *)top < 0 ? -1 : open_beneath(*(int *)top, path + 1, O_PATH | O_NOFOLLOW);
    return fd >= 0 && readlinkat(fd, "", target, PATH_MAX - 1) > 0;
}

char *path_resolve_in(const char *root, const char *path) {
    AUTO_CLOSE int top = root ? open(root, O_PATH | O_CLOEXEC) : -1;
    return path_resolve_with(read_link_beneath, &top, path);
}

char *image_path_from(const char *folder, const char *path) {
    AUTO_FREE char *whole = path_join(folder, path);
    return path_resolve_in(nullptr, whole);
}
