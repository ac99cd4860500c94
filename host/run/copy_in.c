#include "run/copy_in.h"

#include "rootfs/inputs/system_base.h"
#include "run/trial.h"
#include "util/blocking.h"
#include "util/files.h"

#include <time.h>

typedef struct {
    const Trial *trial;
    const Layers *layers;
    bool workspace;
    const Copying *copying; /* nullptr for hidden files */
    FILE *stream;
    SandboxView *start;
    const Strings *cleared; /* the paths that have just been removed, with no first slash */
} Sending;

void copying_free(Copying *copying) {
    map_free(&copying->left_out);
}

/* Where init is not root, /verify is a link to a folder that it can write. */
static const char *verify_folder(const Trial *trial) {
    return trial->layout->root ? &VERIFY_PATH[1] : &(OWN_PATH VERIFY_PATH)[1];
}

SandboxView copy_in_view_start(const Trial *trial) {
    SandboxView view = {.store = &trial->run->plan->store, .layout = trial->layout};
    layers_add_all(&view.layers, &trial->layers->start);
    return view;
}

/* A layer outside the workspace has the folders above its files too, such as /tmp. Those must keep
 * their modes. */
static bool is_folder_of_start(SandboxView *start, const Entry *entry) {
    if (entry->kind != ENTRY_FOLDER)
        return false;
    AUTO_FREE char *path = path_join("/", entry->path);
    AUTO_VIEWED_FILE file = sandbox_view_look_up(start, path);
    return S_ISDIR(file.mode) || file.unknown;
}

static void send_removal(FILE *stream, const char *path) {
    Entry entry;
    entry_describe(&entry, ENTRY_DELETED, path, &(struct stat){});
    tree_write_entry(stream, &entry);
}

static bool is_cleared(const Sending *sending, const char *path) {
    for (size_t i = 0; !sending->workspace && i < sending->cleared->count; i++)
        if (path_within(path, sending->cleared->items[i]))
            return true;
    return false;
}

static bool send_entry(WalkEntry *visit, void *context, Error *error) {
    const Sending *sending = context;
    Entry *entry = &visit->entry;
    const char *within = sending->workspace ? nullptr : path_within(entry->path, &VERIFY_PATH[1]);
    /* Anywhere else, a .git would mix with the one that the trial has. */
    bool is_new = within || is_cleared(sending, entry->path);
    visit->skip = !is_new && same_text(visit->name, ".git");
    const Copying *copying = sending->copying;
    if (visit->skip || (entry->kind == ENTRY_FOLDER && !sending->workspace && !is_new &&
                        (!copying || is_folder_of_start(sending->start, entry))))
        return true;
    AUTO_FREE char *path =
        within ? path_join(verify_folder(sending->trial), within)
               : path_join(sending->workspace ? sending->trial->layout->workspace + 1 : "",
                           entry->path);
    if (copying && map_find(&copying->left_out, path, strlen(path)) != MAP_ABSENT)
        return true;
    if (within)
        snprintf(entry->path, sizeof entry->path, "%s", path);
    /* Newer than anything that the agent built from the file that it replaces. */
    entry->time =
        larger(((uint64_t)time(nullptr) + 1) * 1000000000, copying ? copying->newer_than + 1 : 0);
    return walk_entry_write(visit, sending->stream, error);
}

static bool send_layers(FILE *stream, void *context, Error *error) {
    Sending *sending = context;
    sending->stream = stream;
    const Trial *trial = sending->trial;
    AUTO(sandbox_view_free) SandboxView start = copy_in_view_start(trial);
    AUTO_STRINGS removed = {};
    sending->start = &start;
    sending->cleared = &removed;
    if (!sending->workspace && !sending->copying) {
        send_removal(stream, verify_folder(trial));
        JSON_EACH (cleared, json_get(trial->verifier, "clear")) {
            AUTO_FREE char *path = path_join(trial->layout->cwd, cleared->valuestring);
            AUTO_VIEWED_FILE at_start = sandbox_view_look_up(&start, path);
            if (!at_start.mode || !json_flag(trial->verifier, "clear_only_new"))
                strings_add(&removed, path + 1);
        }
        for (size_t i = 0; i < removed.count; i++)
            send_removal(stream, removed.items[i]);
    }
    for (size_t i = 0; i < sending->layers->count; i++) {
        const struct Layer *layer = &sending->layers->items[i];
        AUTO_FREE char *path = store_layer_path(&trial->run->plan->store, &layer->name);
        if ((layer->kind == LAYER_WORK) == sending->workspace &&
            !tree_walk(AT_FDCWD, path, "", send_entry, sending, error))
            return false;
    }
    return true;
}

void add_mountable_layers(Layers *mountable, const Layers *layers) {
    for (size_t i = 0; i < layers->count; i++)
        if (layers->items[i].kind != LAYER_WORK)
            layers_add(mountable, layers->items[i].kind, &layers->items[i].name);
}

static bool send_part(Sending sending, Error *error) {
    const Trial *trial = sending.trial;
    bool any = !sending.workspace && !sending.copying;
    for (size_t i = 0; i < sending.layers->count; i++)
        any |= (sending.layers->items[i].kind == LAYER_WORK) == sending.workspace;
    return !any ||
           sandbox_extract(trial->sandbox, sending.workspace ? trial->layout->workspace : "/", true,
                           send_layers, &sending, error);
}

bool copy_in_layers(Trial *trial, const Layers *layers, bool workspace, Error *error) {
    return send_part((Sending){trial, layers, .workspace = workspace}, error) ||
           fail_within(error, "can't put the hidden files in place");
}

bool copy_in_files(Trial *trial, const Layers *layers, const Copying *copying, Error *error) {
    return (send_part((Sending){trial, layers, false, .copying = copying}, error) &&
            send_part((Sending){trial, layers, true, .copying = copying}, error)) ||
           fail_within(error, "can't put its files in place");
}

typedef struct {
    const Trial *trial;
    Map *files;
    const char *layer; /* its path in the store */
    bool workspace;
    SandboxView *start;
} Listing;

static bool list_entry(WalkEntry *visit, void *context, Error *) {
    const Listing *listing = context;
    visit->skip = same_text(visit->name, ".git");
    if (visit->skip || (!listing->workspace && is_folder_of_start(listing->start, &visit->entry)))
        return true;
    AUTO_FREE char *path = path_join(
        listing->workspace ? listing->trial->layout->workspace + 1 : "", visit->entry.path);
    AUTO_FREE char *source = path_join(listing->layer, visit->entry.path);
    size_t size = sizeof(LayerFile) + strlen(source) + 1;
    AUTO_FREE LayerFile *file = allocate(1, size);
    file->status = visit->status;
    memcpy(file->source, source, strlen(source) + 1);
    map_put(listing->files, path, strlen(path), file, size);
    return true;
}

bool copy_in_list(const Trial *trial, const Layers *layers, Map *files, Error *error) {
    AUTO(sandbox_view_free) SandboxView start = copy_in_view_start(trial);
    for (size_t i = 0; i < layers->count; i++) {
        AUTO_FREE char *path = store_layer_path(&trial->run->plan->store, &layers->items[i].name);
        Listing listing = {trial, files, path, layers->items[i].kind == LAYER_WORK, &start};
        if (!tree_walk(AT_FDCWD, path, "", list_entry, &listing, error))
            return false;
    }
    return true;
}

static bool list_hidden(void *context, Error *error) {
    const Listing *listing = context;
    return copy_in_list(listing->trial, &listing->trial->layers->verifier, listing->files, error);
}

bool copy_in_list_hidden(const Trial *trial, Map *files, Error *error) {
    return blocking_run(list_hidden, &(Listing){trial, .files = files}, error);
}

static bool set_aside(Trial *trial, const cJSON *given, Error *error) {
    AUTO_FREE char *path = path_join(trial->layout->cwd, given->valuestring);
    return sandbox_set_aside(trial->sandbox, path + 1, error);
}

bool copy_in_make_way(Trial *trial, Error *error) {
    const cJSON *private = json_get(trial->verifier, "private");
    AUTO_MAP files = {};
    bool done = copy_in_list_hidden(trial, &files, error) &&
                sandbox_set_aside(trial->sandbox, verify_folder(trial), error) &&
                (!private || set_aside(trial, private, error));
    JSON_EACH (cleared, json_get(trial->verifier, "clear"))
        done = done && set_aside(trial, cleared, error);
    for (size_t i = 0; done && i < files.count; i++) {
        const LayerFile *file = files.entries[i].value;
        if (!S_ISDIR(file->status.st_mode) && !path_within(map_key(&files, i), &VERIFY_PATH[1]))
            done = sandbox_set_aside(trial->sandbox, map_key(&files, i), error);
    }
    return done || fail_within(error, "can't make way for the hidden files");
}
