/* Layers made of hard links to another's files. */
#include "rootfs/internal.h"

#include <errno.h>

typedef struct {
    Draft *draft;
    Keep keep;
    void *context;
} Grafting;

static bool link_visit(Draft *draft, const Visit *visit) {
    return linkat(visit->folder, visit->name, draft->root, visit->entry.path, 0) == 0;
}

/* A file that can take no more links, or whose parent is missing, goes the way of a copy. */
static bool graft_visit(Visit *visit, void *context, Error *error) {
    const Grafting *grafting = context;
    Draft *draft = grafting->draft;
    if (!grafting->keep(visit, grafting->context))
        return true;
    if (visit->entry.kind != ENTRY_FILE)
        return draft_add_visit(visit, draft, error);
    if (link_visit(draft, visit))
        return true;
    AUTO_FREE char *parent = errno == ENOENT ? path_parent(visit->entry.path) : NULL;
    return (parent && draft_add_folder(draft, parent, 0755, error) && link_visit(draft, visit)) ||
           draft_add_visit(visit, draft, error);
}

bool graft(Draft *draft, const char *folder, Keep keep, void *context, Error *error) {
    return tree_walk(AT_FDCWD, folder, "", graft_visit, &(Grafting){draft, keep, context}, error);
}

/* A file may be shared, and is as it should be but for a new one's group. */
static bool stamp(Visit *visit, void *context, Error *error) {
    const Store *store = context;
    const struct timespec times[] = {{FILE_TIME, 0}, {FILE_TIME, 0}};
    return ((visit->status.st_gid == store->group ||
             fchownat(visit->folder, visit->name, (uid_t)-1, store->group, AT_SYMLINK_NOFOLLOW) ==
                 0) &&
            (visit->entry.kind == ENTRY_FILE ||
             utimensat(visit->folder, visit->name, times, AT_SYMLINK_NOFOLLOW) == 0)) ||
           fail_errno(error, "%s", visit->entry.path);
}

bool graft_seal(Draft *draft, const Digest *recipe, Digest *layer, Error *error) {
    planter_finish(&draft->planter);
    return (fchmod(draft->root, 0755) == 0 || fail_errno(error, "%s", draft->path)) &&
           tree_walk(AT_FDCWD, draft->path, ".", stamp, draft->store, error) &&
           draft_seal(draft, recipe, layer, error);
}

bool draft_add_notes(Draft *draft, const char *name, const Buffer *text, Error *error) {
    AUTO_FREE char *path = path_join(NOTES_FOLDER, name);
    return draft_add_file(draft, path, text->data, text->length, 0644, error);
}

bool layer_read_notes(const Store *store, const Digest *layer, const char *name, Buffer *text,
                      Error *error) {
    AUTO_FREE char *path = path_join(NOTES_FOLDER, name);
    return layer_read(store, layer, path, text, error);
}

bool layer_read_paths(const Store *store, const Digest *layer, const char *name, Strings *paths,
                      Error *error) {
    AUTO_BUFFER list = {0};
    if (!layer_read_notes(store, layer, name, &list, error))
        return false;
    for (size_t at = 0; at < list.length; at += strlen(list.data + at) + 1)
        strings_add(paths, list.data + at);
    return true;
}

Digest recipe_after(const Digest *recipe, const char *step) {
    AUTO_FREE char *text = format_text("ground " GROUND_VERSION " %s %s", recipe->hex, step);
    return digest_of(text, strlen(text));
}

static bool is_note(const Visit *visit) {
    return starts_with(visit->entry.path, NOTES_FOLDER "/");
}

typedef struct {
    Owners paths; /* as a set */
    bool has_notes;
} Pruning;

static bool is_not_pruned(Visit *visit, void *context) {
    const Pruning *pruning = context;
    visit->skip =
        owners_find(&pruning->paths, visit->entry.path) || (pruning->has_notes && is_note(visit));
    return !visit->skip;
}

/* Makes a layer of what `keep` accepts from another, unless the store has it. */
static bool derive(Store *store, const struct Layer *from, const char *step, Keep keep,
                   void *context, struct Layer *layer, Error *error) {
    Digest recipe = recipe_after(&from->identity, step);
    AUTO_FREE char *folder = store_layer_path(store, &from->name);
    AUTO_DRAFT draft = {0};
    layer->identity = recipe;
    return store_recall(store, &recipe, &layer->name) ||
           (draft_start(store, &draft, error) && graft(&draft, folder, keep, context, error) &&
            graft_seal(&draft, &recipe, &layer->name, error));
}

static bool prune_layer(Ground *ground, struct Layer *layer, const Strings *paths, Error *error) {
    Pruning pruning = {.has_notes = layer->kind != LAYER_WORK};
    Hasher hasher;
    hasher_start(&hasher);
    for (size_t i = 0; i < paths->count; i++) {
        const char *inside = ground_within_workspace(ground, paths->items[i]);
        const char *path = inside ? inside : paths->items[i];
        if ((layer->kind == LAYER_WORK) == !!inside &&
            layer_look(ground->store, &layer->name, path, &(struct stat){0})) {
            owners_put(&pruning.paths, path, 0, 0, 0);
            hasher_add_text(&hasher, path);
        }
    }
    struct Layer whole = *layer;
    bool pruned = !pruning.paths.tree || derive(ground->store, &whole, hasher_finish(&hasher).hex,
                                                is_not_pruned, &pruning, layer, error);
    owners_free(&pruning.paths);
    return pruned;
}

bool ground_prune(Ground *ground, const Strings *paths, Error *error) {
    for (size_t i = 0; paths->count && i < ground->layers.count; i++)
        if (!prune_layer(ground, &ground->layers.items[i], paths, error))
            return false;
    return store_commit(ground->store, error);
}

typedef struct {
    Ground *ground;
    size_t index;
    Owners moving; /* a set */
    Hasher hasher;
} Handing;

/* Base layers lie over home layers, so a path can move only if no lower one would hide it. */
static bool choose_moving(const Owner *owner, void *context) {
    Handing *handing = context;
    const Ground *ground = handing->ground;
    const struct Layer *layer = &ground->layers.items[handing->index];
    struct stat status, below;
    if (owner->uid != ground->owner.uid || ground_within_workspace(ground, owner->path) ||
        !layer_look(ground->store, &layer->name, owner->path, &status) ||
        (!S_ISDIR(status.st_mode) && ground_look(ground, owner->path, &below) != layer) ||
        (ground_look_in(ground, handing->index, LAYER_BASE, owner->path, &below) &&
         !(S_ISDIR(status.st_mode) && S_ISDIR(below.st_mode))))
        return true;
    owners_put(&handing->moving, owner->path, 0, 0, 0);
    hasher_add_text(&handing->hasher, owner->path);
    /* A later layer may cover a folder. */
    return S_ISDIR(status.st_mode) || !owner_has_mode(owner, &status);
}

static bool moves(Visit *visit, void *moving) {
    return owners_find(moving, visit->entry.path);
}

static bool stays(Visit *visit, void *moving) {
    return !moves(visit, moving) && !is_note(visit);
}

bool ground_hand_over(Ground *ground, size_t index, Error *error) {
    Handing handing = {.ground = ground, .index = index};
    if (!ground->owner.uid)
        return true;
    hasher_start(&handing.hasher);
    owners_filter(&ground->owners, choose_moving, &handing);
    AUTO_OWNERS moving = handing.moving;
    if (!moving.tree)
        return true;
    Digest chosen = hasher_finish(&handing.hasher);
    struct Layer whole = ground->layers.items[index], home = {.kind = LAYER_HOME};
    if (!derive(ground->store, &whole, recipe_after(&chosen, "stays").hex, stays, &moving,
                &ground->layers.items[index], error) ||
        !derive(ground->store, &whole, recipe_after(&chosen, "moves").hex, moves, &moving, &home,
                error))
        return false;
    layers_add_as(&ground->layers, &home);
    return store_commit(ground->store, error);
}
