#include "store/parent.h"

#include "store/internal.h"
#include "util/files.h"

bool layer_parent(int store, const Digest *layer, Digest *parent) {
    AUTO_FREE char *link = format_text("layers/%s/" PARENT_LINK, layer->hex);
    char target[128] = "";
    *parent = (Digest){};
    return readlinkat(store, link, target, sizeof target - 1) > 0 &&
           digest_parse(path_name(target), parent);
}

int layer_open(const Store *store, const Digest *layer, const char *path, int flags) {
    Digest parent;
    int own = layer_open_own(store, layer, path, flags);
    if (own >= 0 || errno != ENOENT)
        return own;
    if (path_is_inherited(path) && layer_parent(store->folder, layer, &parent))
        return layer_open_own(store, &parent, path, flags);
    errno = ENOENT;
    return -1;
}

Digest layer_holding(const Store *store, const Digest *layer, const char *path) {
    Digest parent;
    if (!layer_parent(store->folder, layer, &parent) || !path_is_inherited(path))
        return *layer;
    AUTO_CLOSE int own = layer_open_own(store, layer, path, O_PATH);
    return own < 0 && errno == ENOENT ? parent : *layer;
}

typedef struct {
    int top; /* of the layer's own tree */
    Visitor visitor;
    void *context;
} MergedWalk;

static bool visit_own_or_inherited(WalkEntry *visit, void *context, Error *error) {
    const MergedWalk *walk = context;
    visit->skip = !path_is_inherited(visit->entry.path) &&
                  faccessat(walk->top, visit->entry.path, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    return visit->skip || walk->visitor(visit, walk->context, error);
}

bool layer_walk(const Store *store, const Digest *layer, const char *folder, Visitor visitor,
                void *context, Error *error) {
    Digest holder = layer_holding(store, layer, folder), parent;
    AUTO_CLOSE int upper = layer_open_own(store, &holder, folder, FOLDER_FLAGS);
    if (upper < 0)
        return fail_errno(error, "/%s", folder);
    bool merges = layer_parent(store->folder, &holder, &parent);
    AUTO_CLOSE int lower = merges ? layer_open_own(store, &parent, folder, FOLDER_FLAGS) : -1;
    if (merges && lower < 0 && errno != ENOENT)
        return fail_errno(error, "/%s", folder);
    if (merges && same_text(folder, "."))
        return tree_walk_merged(WALK_LAYER, upper, lower, ".", "", visit_own_or_inherited,
                                &(MergedWalk){upper, visitor, context}, error);
    return tree_walk_merged(WALK_LAYER, upper, lower, ".", "", visitor, context, error);
}

static void add_item(Manifest *to, const Manifest *from, size_t index) {
    const char *path = item_path(from, &from->items[index]);
    Item item = from->items[index];
    item.path = to->paths.length;
    *APPEND(to->items, to->count) = item;
    buffer_add(&to->paths, path, strlen(path) + 1);
}

static Manifest merge(const Manifest *own, const Manifest *parent) {
    Manifest whole = {};
    size_t next = 0; /* of `own` */
    add_item(&whole, own, next++);
    for (size_t i = 1; i < parent->count; i++) {
        const char *path = item_path(parent, &parent->items[i]);
        int order = 1;
        while (next < own->count &&
               (order = manifest_compare_paths(item_path(own, &own->items[next]), path)) < 0)
            add_item(&whole, own, next++);
        if (order && path_is_inherited(path))
            add_item(&whole, parent, i);
    }
    while (next < own->count)
        add_item(&whole, own, next++);
    return whole;
}

static bool list_own(const Store *store, const Digest *layer, Manifest *manifest, Error *error) {
    if (manifest_load(store->folder, layer, manifest))
        return true;
    AUTO_CLOSE int root = layer_open_top(store, layer);
    AUTO_MAP digests = {};
    return manifest_scan(root, &digests, nullptr, manifest, error) ||
           fail_within(error, "the layer %.12s", layer->hex);
}

static bool list_with_parent(const Store *store, const Manifest *own, const Digest *parent,
                             Manifest *whole, Error *error) {
    AUTO_MANIFEST inherited = {};
    if (!list_own(store, parent, &inherited, error))
        return false;
    *whole = merge(own, &inherited);
    return true;
}

bool layer_list(const Store *store, const Digest *layer, Manifest *manifest, Error *error) {
    Digest parent;
    if (!layer_parent(store->folder, layer, &parent))
        return list_own(store, layer, manifest, error);
    AUTO_MANIFEST own = {};
    return list_own(store, layer, &own, error) &&
           list_with_parent(store, &own, &parent, manifest, error);
}

bool layer_name(const Store *store, const Manifest *own, const Digest *parent, Digest *name,
                Error *error) {
    AUTO_MANIFEST whole = {};
    if (*parent->hex && !list_with_parent(store, own, parent, &whole, error))
        return false;
    *name = manifest_digest(*parent->hex ? &whole : own);
    return true;
}
