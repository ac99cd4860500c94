/* Flattening an OCI image's layers. */
#include "rootfs/image/oci.h"

#include "rootfs/image/names.h"
#include "rootfs/image/parent.h"

#define SMALL_LAYER_RATIO 32 /* of the bytes beneath a layer to its own, as it is packed */

static uint64_t milliseconds_at(const cJSON *check, const char *key) {
    return (smaller(json_count(check, key), INT64_MAX) + 999999) / 1000000;
}

/* The test is ["CMD", WORD...], ["CMD-SHELL", TEXT] or ["NONE"]. */
static void read_healthcheck(const cJSON *check, ImageConfig *config) {
    AUTO_STRINGS test = json_strings(json_get(check, "Test"));
    AUTO_STRINGS words = {};
    if (test.count > 1 && same_text(test.items[0], "CMD"))
        strings_add_each(&words, (const char *const *)test.items + 1);
    else if (test.count > 1 && same_text(test.items[0], "CMD-SHELL"))
        image_config_add_shell_form(config, test.items[1], &words);
    image_config_set_healthcheck(config, &words,
                                 (HealthOptions){
                                     .interval = milliseconds_at(check, "Interval"),
                                     .timeout = milliseconds_at(check, "Timeout"),
                                     .start_period = milliseconds_at(check, "StartPeriod"),
                                     .retries = json_count(check, "Retries"),
                                 });
}

static void read_startup(const cJSON *given, ImageConfig *config) {
    AUTO_STRINGS entrypoint = json_strings(json_get(given, "Entrypoint"));
    AUTO_STRINGS command = json_strings(json_get(given, "Cmd"));
    image_config_set_words(config, "entrypoint", &entrypoint);
    image_config_set_words(config, "command", &command);
    read_healthcheck(json_get(given, "Healthcheck"), config);
}

static bool read_config(const cJSON *json, ImageConfig *config, Error *error) {
    const char *system = json_text(json, "os", "linux");
    const char *processor = json_text(json, "architecture", oci_architecture());
    if (!same_text(system, "linux") || !same_text(processor, oci_architecture()))
        return fail(error, "it is for %.50s/%.50s, and this machine is linux/%s", system, processor,
                    oci_architecture());
    const cJSON *given = json_get(json, "config");
    JSON_EACH (item, json_get(given, "Env"))
        if (cJSON_IsString(item) && *item->valuestring != '=' && strchr(item->valuestring, '='))
            strings_add(&config->variables, item->valuestring);
    JSON_EACH (item, json_get(given, "Shell"))
        if (cJSON_IsString(item))
            strings_add(&config->shell, item->valuestring);
    const char *workdir = json_text(given, "WorkingDir", ""), *user = json_text(given, "User", "");
    config->workdir = *workdir ? image_path_from("/", workdir) : nullptr;
    config->user = *user ? copy_text(user) : nullptr;
    config->has_triggers = json_first(json_get(given, "OnBuild"));
    read_startup(given, config);
    return true;
}

static bool apply_layer(MemTree *files, const char *path, const char *digest, MemTree *memtree,
                        Error *error) {
    AUTO_FREE char *named = nullptr;
    const Node *file = oci_find(files, path, &named, error);
    const char *packed_digest = named && !same_text(named, digest) ? named : nullptr;
    return file && (memtree_unpack_layer(memtree, file, digest, packed_digest, error) ||
                    fail_within(error, "%.200s", path));
}

/* The first N layers of an image, for each N, make a cache key that leads to the last image that
 * began with them. */
static bool make_prefix_keys(const OciImage *chosen, const Strings *digests, Digest *keys,
                             Error *error) {
    Digest key = {"layers"};
    for (size_t i = 0; i < chosen->layers.count; i++) {
        if (i == digests->count)
            return fail(error, "its configuration has no digest for layer %zu", i + 1);
        AUTO_FREE char *text = format_text("%s %s", key.hex, digests->items[i]);
        keys[i] = key = digest_of(text, strlen(text));
    }
    return digests->count == chosen->layers.count ||
           fail(error, "its configuration names more layers than it has");
}

/* The images with the most layers in common become link sources. */
static void add_link_sources(MemTree *memtree, const Digest *keys, size_t count) {
    Digest similar;
    while (count-- > 0 && memtree->link_source_count < LINK_SOURCES_MAX - 1)
        if (image_find_hint(memtree->store, &keys[count], &similar))
            memtree_add_link_source(memtree, &similar);
}

static bool start_from(const Image *prefix, MemTree *memtree, Error *error) {
    Store *store = memtree->store;
    memtree_free(memtree);
    return memtree_load(store, prefix, memtree, error);
}

/* A layer has its own use for proc/, so a tree with anything there can't be kept as it is. */
static bool keep_prefix(MemTree *memtree, const Digest *key, Error *error) {
    const Node *proc = node_child(memtree->root, "proc");
    AUTO_IMAGE prefix = {};
    return (proc && (proc->kind != ENTRY_FOLDER || proc->children)) ||
           (memtree_finalize_bare(memtree, key, &prefix, error) &&
            start_from(&prefix, memtree, error));
}

/* Whether the layer is small, and the tree would be a parent to what it makes of it. */
static bool adds_little(MemTree *files, const char *path, const char *digest, const MemTree *base) {
    const Node *file = memtree_find(files, path, true);
    AUTO_MEMTREE whole = memtree_empty(base->store);
    return file && file->size <= base->bytes / SMALL_LAYER_RATIO &&
           memtree_merge_children(&whole, whole.root, base->root, &NO_OVERRIDES, IGNORED) &&
           apply_layer(files, path, digest, &whole, IGNORED) && memtree_extends(&whole, base);
}

/* The layers that it has in common with an earlier image are likely a base that more will share. So
 * their files are cached, and the next such image unpacks only the rest. With no earlier image, the
 * base is taken to end before a last layer that adds little. That costs next to no room, since the
 * image is then stored as its difference. */
static bool apply_layers(MemTree *files, const OciImage *chosen, const Strings *digests,
                         const Digest *keys, MemTree *memtree, Error *error) {
    const Store *store = memtree->store;
    size_t count = chosen->layers.count, common = count ? count - 1 : 0;
    Digest earlier = {};
    while (common && !image_find_hint(store, &keys[common - 1], &earlier))
        common--;
    AUTO_IMAGE prefix = {};
    size_t cached = common;
    while (cached && !stack_cache_lookup(store, &keys[cached - 1], &prefix))
        cached--;
    if (cached && !start_from(&prefix, memtree, error))
        return false;
    if (cached < common) {
        store_lease(store, "layers", &earlier);
        store_load_digests(store, &earlier);
    }
    for (size_t i = cached; i < count; i++) {
        memtree->similar = i < common ? &earlier : nullptr;
        bool ok = apply_layer(files, chosen->layers.items[i], digests->items[i], memtree, error);
        memtree->similar = nullptr;
        if (!ok)
            return false;
        bool ends_base = common ? i + 1 == common
                                : i + 2 == count && adds_little(files, chosen->layers.items[i + 1],
                                                                digests->items[i + 1], memtree);
        if (!ends_base)
            continue;
        add_link_sources(memtree, keys, common);
        if (!keep_prefix(memtree, &keys[i], error))
            return false;
    }
    add_link_sources(memtree, keys, count);
    return true;
}

bool oci_import(MemTree *files, Import *import, Image *image, Error *error) {
    AUTO(oci_image_free) OciImage chosen = {};
    AUTO_MEMTREE memtree = memtree_empty(files->store);
    if (!oci_choose(files, import, &chosen, error))
        return false;
    AUTO_JSON *config = oci_read_json(files, chosen.config, error);
    AUTO_FREE Digest *prefix_keys = allocate(chosen.layers.count + 1, sizeof *prefix_keys);
    AUTO_STRINGS digests = json_strings(json_get(json_get(config, "rootfs"), "diff_ids"));
    AUTO(image_config_free) ImageConfig settings = {};
    if (!config || !read_config(config, &settings, error) ||
        !make_prefix_keys(&chosen, &digests, prefix_keys, error) ||
        !apply_layers(files, &chosen, &digests, prefix_keys, &memtree, error))
        return false;
    image_config_copy(&memtree.config, &settings);
    staging_discard(&files->staging);
    const char *workdir = memtree.config.workdir;
    if (workdir && !memtree_make_folder(&memtree, workdir, nullptr, error))
        return fail_within(error, "its working folder");
    bool ok = memtree_finalize(&memtree, import->cache_key, image, error);
    for (size_t i = 0; ok && i < chosen.layers.count; i++)
        ok = image_remember(memtree.store, &prefix_keys[i], &image->layer, error);
    return ok;
}
