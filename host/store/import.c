/* From a hostile stream to layers. A strict Extractor keeps each entry inside its staging folder,
 * and nothing is committed until every layer has the digest that the stream names it by. */
#include "store/parent.h"
#include "store/staging.h"
#include "store/transfer.h"
#include "util/files.h"
#include "util/progress.h"

#define NAME_LENGTH (sizeof(Digest) - 1)

typedef struct {
    Store *store;
    FILE *in;
    Map layers;       /* each layer of the stream so far, by name, to its Staging */
    Staging *current; /* the last of them, or nullptr before the first */
    Entry entry;
    Progress *progress;
} Import;

/* Opens the folder that holds LAYER/PATH, in this stream or in the store, through no link. */
static int open_source_folder(const Import *import, const char *source) {
    Digest layer;
    if (strlen(source) <= NAME_LENGTH + 1 || source[NAME_LENGTH] != '/')
        return -1;
    AUTO_FREE char *inner = path_parent(source + NAME_LENGTH + 1);
    AUTO_FREE char *name = format_text("%.*s", (int)NAME_LENGTH, source);
    const Staging *staged = map_lookup(&import->layers, name, NAME_LENGTH);
    if (!digest_parse(name, &layer) || (!staged && !store_has_layer(import->store, &layer)))
        return -1;
    Digest holder = layer_holding(import->store, &layer, source + NAME_LENGTH + 1);
    AUTO_FREE char *stored = store_layer_path(import->store, &holder);
    AUTO_CLOSE int root = open(staged ? staged->path : stored, FOLDER_FLAGS);
    return open_beneath(root, inner, FOLDER_FLAGS);
}

/* A file that has as many links as the file system allows is copied. */
static bool add_hard_link(Import *import, Entry *entry, Error *error) {
    Extractor *extractor = &import->current->extractor;
    char source[NAME_LENGTH + 1 + PATH_MAX];
    if (!tree_read_text(import->in, entry->size, source, sizeof source, true, error))
        return false;
    AUTO_CLOSE int folder = open_source_folder(import, source);
    const char *name = path_name(source);
    struct stat status;
    if (folder < 0 || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(status.st_mode))
        return fail(error, "it is a link to no file of a layer");
    if (extractor_link(extractor, entry->path, folder, name, error))
        return true;
    AUTO_FCLOSE FILE *data =
        error->code == EMLINK ? fdopen(openat(folder, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC), "r")
                              : nullptr;
    entry->kind = ENTRY_FILE;
    entry->size = (uint64_t)status.st_size;
    return data && extractor_add(extractor, entry, data, error);
}

static bool add_entry(Import *import, Entry *entry, Error *error) {
    if (!import->current)
        return fail(error, "it is in no folder of its layer");
    return entry->kind == ENTRY_HARD_LINK
               ? add_hard_link(import, entry, error)
               : extractor_add(&import->current->extractor, entry, import->in, error);
}

/* Its descriptor is closed, since a stream may hold more layers than a process may have files. */
static bool end_layer(Staging *staging, Error *error) {
    if (!staging)
        return true;
    bool ok = extractor_finish(&staging->extractor) || fail_errno(error, "%s", staging->path);
    close_descriptor(&staging->root);
    return ok;
}

/* Reads the entry of the layer's top folder too. */
static bool start_layer(Import *import, Entry *entry, Error *error) {
    Digest name;
    if (!digest_parse(entry->path, &name) || map_lookup(&import->layers, name.hex, NAME_LENGTH))
        return fail(error, "a layer has a bad name, or comes twice");
    int state = entry_read(import->in, TREE_LAYERS, entry, error);
    if (state <= 0 || entry->kind != ENTRY_FOLDER || !same_text(entry->path, "."))
        return state >= 0 && fail(error, "a layer has no top folder");
    import->current =
        map_put(&import->layers, name.hex, NAME_LENGTH, &(Staging){}, sizeof(Staging));
    bool started = staging_start_strict(import->store, import->current, entry->mode, error);
    import->current->extractor.written = &import->progress->done;
    return started;
}

static bool extract_all(Import *import, Error *error) {
    Entry *entry = &import->entry;
    struct stat status;
    bool has_size = fstat(fileno(import->in), &status) == 0 && S_ISREG(status.st_mode);
    progress_start(import->progress, PROGRESS_BYTES, has_size ? (uint64_t)status.st_size : 0,
                   "unpacking layers");
    int state;
    while ((state = entry_read(import->in, TREE_LAYERS, entry, error)) > 0)
        if (entry->kind == ENTRY_LAYER
                ? !end_layer(import->current, error) || !start_layer(import, entry, error)
                : !add_entry(import, entry, error) && !fail_within(error, "%.200s", entry->path))
            return false;
    return state == 0 && end_layer(import->current, error);
}

/* Hashing waits until all links are made. Each link moves a file's ctime, after which the digest
 * cache would miss, and a shared file would be read once for each layer. */
static bool finalize_all(Import *import, Error *error) {
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, import->layers.count, "checking layers");
    for (size_t i = 0; i < import->layers.count; progress.done = ++i) {
        Staging *staging = import->layers.entries[i].value;
        const char *claimed = map_key(&import->layers, i);
        Digest name;
        staging->root = open(staging->path, FOLDER_FLAGS);
        if (!staging_finalize(staging, nullptr, &name, error))
            return false;
        staging_discard(staging);
        if (!same_text(name.hex, claimed))
            return fail(error, "the files of the layer %.12s do not give its digest", claimed);
    }
    return true;
}

bool layers_import(Store *store, FILE *in, Error *error) {
    AUTO_PROGRESS progress = {};
    Import import = {.store = store, .in = in, .progress = &progress};
    bool ok = extract_all(&import, error) && finalize_all(&import, error);
    for (size_t i = 0; i < import.layers.count; i++)
        staging_discard(import.layers.entries[i].value);
    map_free(&import.layers);
    return ok ? store_commit(store, error) : fail_within(error, "can't take in the layers");
}
