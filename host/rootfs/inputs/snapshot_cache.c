/* What a snapshot is known by, and finding it in the store by that. */
#include "rootfs/inputs/ancestor_layers.h"
#include "util/files.h"

/* Raise it when what snapshot.c makes changes. */
#define CACHE_VERSION "2"
#define LIST_FILE "layers"

static Hasher hash_choice(const char *version, const Repo *repo, const RepoPin *pin) {
    Hasher hasher = hasher_of(version);
    hasher_add_text(&hasher, pin->commit);
    hasher_add_text(&hasher, repo->at);
    hasher_add_number(&hasher, repo->history);
    hasher_add_strings(&hasher, &repo->filter.include);
    hasher_add_strings(&hasher, &repo->filter.exclude);
    return hasher;
}

Digest repo_first_identity(const Repo *repo, const RepoPin *pin) {
    Hasher hasher = hash_choice("repo 1", repo, pin);
    return hasher_finish(&hasher);
}

Digest repo_identity(const Repo *repo, const RepoPin *pin) {
    Hasher hasher = hash_choice("repo " CACHE_VERSION, repo, pin);
    hasher_add_number(&hasher, (uint64_t)repo->time);
    hasher_add_text(&hasher, buffer_text(&pin->lacks));
    hasher_add(&hasher, pin->tags.hex, strlen(pin->tags.hex));
    return hasher_finish(&hasher);
}

/* A snapshot that shares layers is found by way of one more, which only lists them all. */
static Digest list_key(const Digest *identity) {
    Hasher hasher = hasher_of("layers of a repo");
    hasher_add_text(&hasher, identity->hex);
    return hasher_finish(&hasher);
}

static bool save_list(Store *store, const Digest *identity, const Layers *layers, Error *error) {
    Digest cache_key = list_key(identity);
    AUTO_STAGING staging = {};
    AUTO_BUFFER names = {};
    for (size_t i = 0; i < layers->count; i++)
        buffer_printf(&names, "%s\n", layers->items[i].name.hex);
    return staging_start(store, &staging, error) &&
           staging_add_file(&staging, LIST_FILE, names.data, names.length, 0644, error) &&
           staging_finalize_shared(&staging, &cache_key, &(Digest){}, error);
}

static bool load_list(const Store *store, const Digest *identity, Layers *layers) {
    Digest cache_key = list_key(identity), list;
    if (!store_cache_lookup(store, &cache_key, &list))
        return false;
    AUTO_FREE char *top = store_layer_path_now(store, &list);
    AUTO_CLOSE int folder = open(top, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int file = open_beneath(folder, LIST_FILE, O_RDONLY);
    AUTO_BUFFER names = {};
    if (!file_read_descriptor(file, LAYERS_MAX * sizeof(Digest), &names, IGNORED))
        return false;
    for (char *rest = names.data, *name; (name = strsep(&rest, "\n")) && rest;) {
        struct Layer layer = {.kind = LAYER_WORK};
        if (!digest_parse(name, &layer.name) ||
            !(store_is_pending(store, &layer.name) || store_has_layer(store, &layer.name)))
            return false;
        layers_add_as(layers, &layer);
    }
    return layers->count;
}

static bool layers_fit(const Store *store, const Repo *repo, const Layers *layers) {
    return layers->count <= repo->spare_layers + 1 &&
           !ancestor_layers_hide(store, layers, repo->lower);
}

/* Moves all but the topmost into the pin. */
static void take_layers(Layers *layers, RepoPin *pin, Digest *own) {
    *own = layers->items[--layers->count].name;
    pin->shared = *layers;
    *layers = (Layers){};
}

bool repo_cache_lookup(const Store *store, const Repo *repo, RepoPin *pin, Digest *layer) {
    Digest identity = repo_identity(repo, pin);
    AUTO(layers_free) Layers layers = {};
    layers_free(&pin->shared);
    if (!repo_may_share(repo) || !load_list(store, &identity, &layers) ||
        !layers_fit(store, repo, &layers))
        return store_cache_lookup(store, &identity, layer);
    take_layers(&layers, pin, layer);
    return true;
}

bool repo_cache_save(Store *store, const Repo *repo, RepoPin *pin, Layers *layers, Error *error) {
    Digest identity = repo_identity(repo, pin);
    if (!layers_fit(store, repo, layers))
        return fail(error, "they are too many, or would hide a file beneath them");
    if (!save_list(store, &identity, layers, error))
        return false;
    take_layers(layers, pin, &(Digest){});
    return true;
}
