#include "store/text_layers.h"

#include "store/internal.h"
#include "store/staging.h"
#include "util/blocking.h"
#include "util/files.h"
#include "util/progress.h"

#define NANOSECONDS 1000000000
/* The most that all text layers may hold together. */
#define TEXT_BYTES_MAX (256 * MIB)

typedef struct {
    Manifest manifest;
    Buffer data; /* of its files, in the manifest's order */
    time_t time;
    bool is_written;
} TextLayer;

/* Trials write their layers on threads, which may not share the plan's Store. They take turns at
 * this one. It is thorough, and so need not wait for the disk. */
struct TextWriter {
    pthread_mutex_t lock;
    Store store;
    size_t flushed; /* its `staging_count` when it last waited for the disk */
};

static TextLayer *find(const Store *store, const Digest *layer) {
    return map_lookup(&store->use->texts, layer->hex, strlen(layer->hex));
}

static int compare_files(const void *left, const void *right) {
    return manifest_compare_paths(((const TextFile *)left)->path, ((const TextFile *)right)->path);
}

static Item *add_item(TextLayer *text, EntryKind kind, const char *path, size_t length) {
    Manifest *manifest = &text->manifest;
    Item *item = APPEND(manifest->items, manifest->count);
    *item = (Item){.time = (uint64_t)text->time * NANOSECONDS,
                   .path = manifest->paths.length,
                   .kind = kind,
                   .mode = 0755};
    buffer_add(&manifest->paths, path, length);
    buffer_add_char(&manifest->paths, '\0');
    return item;
}

/* With the folders that the file before it does not share. */
static void add_file(TextLayer *text, const TextFile *file, const char *previous) {
    for (const char *slash = file->path; (slash = strchr(slash, '/')); slash++) {
        size_t length = (size_t)(slash - file->path);
        if (strncmp(file->path, previous, length + 1) != 0)
            add_item(text, ENTRY_FOLDER, file->path, length);
    }
    Item *item = add_item(text, ENTRY_FILE, file->path, strlen(file->path));
    item->mode = file->mode;
    if ((item->size = file->text->length))
        crypto_generichash(item->contents, sizeof item->contents,
                           (const unsigned char *)file->text->data, item->size, nullptr, 0);
    buffer_add(&text->data, file->text->data, item->size);
}

static void text_layer_free(TextLayer *text) {
    manifest_free(&text->manifest);
    buffer_free(&text->data);
}

bool text_layer_add(Store *store, TextFile *files, size_t count, time_t time, Digest *layer) {
    if (store->use->text_bytes > TEXT_BYTES_MAX)
        return false;
    qsort(files, count, sizeof *files, compare_files);
    for (size_t i = 0; i < count; i++)
        if (strlen(files[i].path) > NAME_MAX ||
            (i && path_within(files[i].path, files[i - 1].path)))
            return false;
    TextLayer text = {.time = time};
    add_item(&text, ENTRY_FOLDER, ".", 1)->time = 0;
    for (size_t i = 0; i < count; i++)
        add_file(&text, &files[i], i ? files[i - 1].path : "");
    *layer = manifest_digest(&text.manifest);
    if (find(store, layer)) {
        text_layer_free(&text);
        return true;
    }
    store->use->text_bytes += text.data.length;
    map_put(&store->use->texts, layer->hex, strlen(layer->hex), &text, sizeof text);
    if (!store->use->text_writer) {
        store->use->text_writer = allocate(1, sizeof(struct TextWriter));
        pthread_mutex_init(&store->use->text_writer->lock, nullptr);
    }
    return true;
}

bool text_layer_is_unwritten(const Store *store, const Digest *layer) {
    const TextLayer *text = find(store, layer);
    return text && !text->is_written;
}

mode_t text_layer_mode(const Store *store, const Digest *layer, const char *path) {
    const Manifest *manifest = &find(store, layer)->manifest;
    errno = ENOENT;
    for (const Item *item = manifest->items; item < manifest->items + manifest->count; item++) {
        const char *rest = path_within(path, item_path(manifest, item));
        if (rest && !*rest)
            return item->mode | (item->kind == ENTRY_FILE ? S_IFREG : S_IFDIR);
        if (rest && item->kind == ENTRY_FILE)
            errno = ENOTDIR;
    }
    return 0;
}

uint64_t text_layers_size(const Store *store) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < store->use->texts.count; i++) {
        const TextLayer *text = store->use->texts.entries[i].value;
        bytes += text->data.length + (text->manifest.count + 1) * 4 * KIB;
    }
    return bytes;
}

static bool write_layer(Store *store, const TextLayer *text, const Digest *name, Error *error) {
    const Manifest *manifest = &text->manifest;
    const char *data = buffer_text(&text->data);
    AUTO_STAGING staging = {};
    Digest made;
    bool ok = staging_start(store, &staging, error);
    for (const Item *item = manifest->items; ok && item < manifest->items + manifest->count;
         data += item++->size)
        ok = item->kind != ENTRY_FILE || staging_add_file(&staging, item_path(manifest, item), data,
                                                          item->size, item->mode, error);
    return ok && staging_normalize(&staging, text->time, error) &&
           staging_finalize(&staging, nullptr, &made, error) &&
           (same_text(made.hex, name->hex) ||
            fail(error, "your store %s does not keep files as they are written", store->path)) &&
           store_commit(store, error);
}

typedef struct {
    const Store *store;
    const TextLayer *text;
    const Digest *name;
} Order;

static bool check_or_write(void *context, Error *error) {
    const Order *order = context;
    struct TextWriter *writer = order->store->use->text_writer;
    Store *own = &writer->store;
    pthread_mutex_lock(&writer->lock);
    bool ok = own->path || store_open_path(order->store->path, own, error);
    own->thorough = true;
    own->use->expected = &order->text->manifest;
    ok = ok &&
         (store_has_layer(own, order->name) || write_layer(own, order->text, order->name, error));
    pthread_mutex_unlock(&writer->lock);
    return ok;
}

static bool write_if_text(const Store *store, const Digest *name, Error *error) {
    TextLayer *text = find(store, name);
    if (!text || text->is_written)
        return true;
    if (!blocking_run(check_or_write, &(Order){store, text, name}, error))
        return fail_within(error, "can't write a fixture");
    text->is_written = true;
    return true;
}

bool text_layers_write(const Store *store, const Layers *layers, Error *error) {
    for (size_t i = 0; i < layers->count; i++)
        if (!write_if_text(store, &layers->items[i].name, error))
            return false;
    return true;
}

void text_layer_keep(const Store *store, const Digest *layer) {
    map_set(&store->use->kept_texts, layer->hex, "");
}

bool text_layer_is_kept(const Store *store, const Digest *layer) {
    return map_get(&store->use->kept_texts, layer->hex);
}

void text_layers_list_kept(const Store *store, Strings *layers) {
    map_list_keys(&store->use->kept_texts, layers);
}

size_t text_layers_count_unsaved(const Store *store) {
    return store->use->kept_texts.count - store->use->saved_texts;
}

static bool flush(void *context, Error *error) {
    struct TextWriter *writer = context;
    pthread_mutex_lock(&writer->lock);
    size_t before = writer->flushed;
    writer->flushed = writer->store.staging_count;
    pthread_mutex_unlock(&writer->lock);
    return writer->flushed == before || syncfs(writer->store.folder) == 0 ||
           fail_errno(error, "can't write to your store %s", writer->store.path);
}

bool text_layers_save(const Store *store, Error *error) {
    struct StoreUse *use = store->use;
    if (!text_layers_count_unsaved(store))
        return true;
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, text_layers_count_unsaved(store), "copying fixtures");
    for (Digest name; text_layers_count_unsaved(store); use->saved_texts++, progress.done++) {
        digest_parse(map_key(&use->kept_texts, use->saved_texts), &name);
        if (!write_if_text(store, &name, error))
            return false;
    }
    return blocking_run(flush, use->text_writer, error);
}

void text_layers_free(Store *store) {
    struct StoreUse *use = store->use;
    for (size_t i = 0; i < use->texts.count; i++)
        text_layer_free(use->texts.entries[i].value);
    map_free(&use->texts);
    map_free(&use->kept_texts);
    if (use->text_writer)
        store_close(&use->text_writer->store);
    free(use->text_writer);
}
