/* From layers to a stream. */
#include "store/internal.h"
#include "store/parent.h"
#include "store/transfer.h"
#include "util/files.h"
#include "util/progress.h"

typedef struct {
    Store *store;
    FILE *out;
    Inspector *inspector;
    Map places; /* an inode to LAYER/PATH, where the receiver has it */
    uint64_t offset;
    Progress *progress;
    bool refused;
    Error *error;
} Export;

static void write_entry(FILE *out, EntryKind kind, const Item *item, const char *path,
                        uint64_t size) {
    Entry entry;
    entry_describe(&entry, kind, path, &(struct stat){.st_mode = item->mode});
    entry.size = size;
    entry.time = item->time;
    entry_write(out, TREE_LAYERS, &entry);
}

/* Returns the LAYER/PATH at which the receiver has this inode already. If there is none, it records
 * this one and returns nullptr. */
static const char *place_file(Export *export, const char *layer, const char *path,
                              const Item *item) {
    AUTO_FREE char *place = path_join(layer, path);
    return map_set_once(&export->places, &item->inode, sizeof item->inode, place);
}

static bool pass_on(const char *data, size_t length, void *context) {
    Export *export = context;
    Inspector *inspector = export->inspector;
    export->refused =
        inspector && !inspector->inspect(inspector, export->offset, data, length, export->error);
    export->offset += length;
    progress_add(export->progress, length);
    return !export->refused && fwrite(data, length, 1, export->out) == 1;
}

static bool write_file(Export *export, int fd, const char *path, const Item *item) {
    unsigned char contents[sizeof item->contents];
    export->offset = 0;
    if (fd < 0 || !contents_digest(fd, item->size, pass_on, export, contents))
        return export->refused       ? fail_within(export->error, "%s", path)
               : ferror(export->out) ? fail_errno(export->error, "can't write")
                                     : fail_errno(export->error, "%s", path);
    return memcmp(contents, item->contents, sizeof contents) == 0 ||
           fail(export->error, "%s is damaged in your store; run `trialbox gc --verify`", path);
}

static bool inspect_text(const Export *export, const char *text, size_t length) {
    Inspector *inspector = export->inspector;
    return !inspector || inspector->inspect(inspector, 0, text, length, export->error);
}

static bool write_item(Export *export, const Digest *layer, const char *path, const Item *item) {
    if (strlen(path) >= PATH_MAX)
        return fail(export->error, "%.100s…: the path is too long", path);
    /* Folders come before what is in them, so the parent's path is fit to be shown. */
    if (!inspect_text(export, path, strlen(path))) {
        AUTO_FREE char *parent = path_parent(path);
        return fail_within(export->error, "the name of a file in %s", parent);
    }
    const char *earlier =
        item->kind == ENTRY_FILE ? place_file(export, layer->hex, path, item) : nullptr;
    write_entry(export->out, earlier ? ENTRY_HARD_LINK : item->kind, item, path,
                earlier ? strlen(earlier) : item->size);
    if (earlier)
        fputs(earlier, export->out);
    if (earlier || !item->size)
        return true;
    AUTO_CLOSE int fd =
        layer_open(export->store, layer, path, item->kind == ENTRY_FILE ? O_RDONLY : O_PATH);
    if (item->kind == ENTRY_FILE)
        return write_file(export, fd, path, item);
    char target[PATH_MAX];
    if (readlinkat(fd, "", target, sizeof target) != (ssize_t)item->size)
        return fail_errno(export->error, "%s", path);
    if (!inspect_text(export, target, item->size))
        return fail_within(export->error, "the link %s", path);
    fwrite(target, item->size, 1, export->out);
    return true;
}

static bool list_layer(const Store *store, const char *name, Manifest *manifest, Error *error) {
    Digest layer;
    if (!digest_parse(name, &layer))
        return fail(error, "\"%.80s\" is not a layer's name", name);
    store_lease(store, "layers", &layer);
    AUTO_MANIFEST checked = {};
    AUTO_FREE char *damage = store_check_layer(store, &layer, &checked);
    if (!damage)
        return layer_list(store, &layer, manifest, error);
    return *damage ? fail(error, "the layer %.12s in your store is damaged: %s", name, damage)
                   : fail(error, "your store has no layer %.12s", name);
}

static bool write_layer(Export *export, const char *name) {
    AUTO_MANIFEST manifest = {};
    if (!list_layer(export->store, name, &manifest, export->error))
        return false;
    Digest layer;
    digest_parse(name, &layer);
    write_entry(export->out, ENTRY_LAYER, &(Item){}, name, 0);
    for (const Item *item = manifest.items; item < manifest.items + manifest.count; item++)
        if (!write_item(export, &layer, item_path(&manifest, item), item))
            return false;
    return true;
}

/* Records the files of a layer that the receiver has. If this store lacks it, no file that is sent
 * can be a link into it. */
static void add_known_files(Export *export, const char *name) {
    AUTO_MANIFEST manifest = {};
    if (!list_layer(export->store, name, &manifest, IGNORED))
        return;
    for (const Item *item = manifest.items; item < manifest.items + manifest.count; item++)
        if (item->kind == ENTRY_FILE)
            place_file(export, name, item_path(&manifest, item), item);
}

/* The bytes of files that will be sent. */
static uint64_t measure(const Export *export, const Strings *wanted) {
    AUTO_MAP seen = {};
    uint64_t total = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        AUTO_MANIFEST manifest = {};
        Digest layer;
        if (!digest_parse(wanted->items[i], &layer) ||
            !layer_list(export->store, &layer, &manifest, IGNORED))
            continue;
        for (const Item *item = manifest.items; item < manifest.items + manifest.count; item++)
            if (!map_lookup(&export->places, &item->inode, sizeof item->inode) &&
                !map_set_once(&seen, &item->inode, sizeof item->inode, ""))
                total += item->size;
    }
    return total;
}

bool layers_export(Store *store, const Strings *wanted, const Strings *had, Inspector *inspector,
                   FILE *out, Error *error) {
    AUTO_PROGRESS progress = {};
    Export export = {store, out, inspector, .progress = &progress, .error = error};
    bool written = true;
    for (size_t i = 0; had && wanted->count && i < had->count; i++)
        add_known_files(&export, had->items[i]);
    progress_start(&progress, PROGRESS_BYTES, measure(&export, wanted), "writing layers");
    for (size_t i = 0; written && i < wanted->count; i++)
        written = write_layer(&export, wanted->items[i]);
    map_free(&export.places);
    return written && (tree_write_end(out, TREE_LAYERS) || fail_errno(error, "can't write"));
}
