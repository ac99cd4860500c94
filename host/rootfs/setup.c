/* A setup's outcome: a base layer and a work layer that hold only what it changed. The base layer's
 * notes name the other, and list what was deleted and who owns what. */
#include "rootfs/internal.h"

typedef struct {
    const Ground *ground;
    Owners owners;
    Buffer deleted;
} Keeping;

static void keeping_free(Keeping *keeping) {
    owners_free(&keeping->owners);
    buffer_free(&keeping->deleted);
}

static int open_parent(const Draft *draft, const char *path) {
    AUTO_FREE char *parent = path_parent(path);
    return open_beneath(draft->root, parent, O_PATH | O_DIRECTORY);
}

static bool add_hard_link(Draft *draft, const Entry *entry, FILE *stream, Error *error) {
    char target[PATH_MAX] = "";
    if (fread(target, entry->size, 1, stream) != 1)
        return fail(error, "%s: a link ends early", entry->path);
    AUTO_CLOSE int from = open_parent(draft, target);
    AUTO_CLOSE int to = open_parent(draft, entry->path);
    return linkat(from, path_name(target), to, path_name(entry->path), 0) == 0 ||
           fail_errno(error, "%s", entry->path);
}

/* In the workspace, what root made is the user's unless it is a secret. */
static void note_owner(Keeping *keeping, const Entry *entry, const char *path, bool in_workspace,
                       mode_t stored) {
    const Ids *owner = &keeping->ground->owner;
    mode_t mode = entry->mode | (entry->kind == ENTRY_FOLDER ? entry->set_id : 0);
    bool given = in_workspace && (entry->uid == owner->uid ||
                                  (!entry->uid && entry->kind != ENTRY_OWNER && mode & S_IROTH));
    bool usual = given || (!in_workspace && !entry->uid && !entry->gid);
    if (!usual || mode != stored || entry->kind == ENTRY_OWNER)
        owners_put(&keeping->owners, path, given ? owner->uid : entry->uid,
                   given ? owner->gid : entry->gid, mode);
}

static bool keep_entry(Keeping *keeping, Draft *draft, Entry *entry, FILE *stream,
                       bool in_workspace, Error *error) {
    AUTO_FREE char *path = path_join(in_workspace ? keeping->ground->workdir + 1 : "", entry->path);
    if (strlen(path) >= PATH_MAX || entry->uid >= IMAGE_ID_COUNT || entry->gid >= IMAGE_ID_COUNT ||
        path_within(path, NOTES_FOLDER))
        return fail(error, "/%.200s: its path or its owner can't be kept", path);
    if (entry->kind == ENTRY_DELETED) {
        buffer_add(&keeping->deleted, path, strlen(path) + 1);
        return true;
    }
    mode_t stored = entry->mode | (entry->kind == ENTRY_FOLDER ? 0700 : 0400);
    note_owner(keeping, entry, path, in_workspace, stored);
    entry->mode = stored;
    if (entry->kind == ENTRY_HARD_LINK)
        return add_hard_link(draft, entry, stream, error);
    return entry->kind == ENTRY_OWNER || planter_add(&draft->planter, entry, stream, error);
}

static bool keep_changes(Keeping *keeping, Draft *draft, FILE *stream, bool in_workspace,
                         Error *error) {
    Entry entry;
    int state;
    if (!draft_start(keeping->ground->store, draft, error))
        return false;
    if (!stream)
        return true;
    rewind(stream);
    while ((state = tree_read_full_entry(stream, &entry, error)) > 0)
        if (!keep_entry(keeping, draft, &entry, stream, in_workspace, error))
            return false;
    return state == 0;
}

static FILE *open_spool(const Draft *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder->path, name);
    return fopen(path, "w+e");
}

bool setup_build(const Ground *ground, const SandboxSpec *spec, const Workshop *workshop,
                 const Digest *recipe, Digest *outcome, Error *error) {
    AUTO(keeping_free) Keeping keeping = {.ground = ground};
    AUTO_DRAFT spools = {0};
    AUTO_DRAFT base = {0};
    AUTO_DRAFT work = {0};
    AUTO_BUFFER owners = {0};
    Digest workspace;
    if (!store_commit(ground->store, error) || !draft_start(ground->store, &spools, error))
        return false;
    AUTO_FCLOSE FILE *outside = open_spool(&spools, "outside");
    AUTO_FCLOSE FILE *inside = ground->workdir[1] ? open_spool(&spools, "inside") : NULL;
    if (!outside || (ground->workdir[1] && !inside))
        return fail_errno(error, "%s", spools.path);
    if (!workshop_work(spec, workshop, outside, inside, error) ||
        !keep_changes(&keeping, &base, outside, false, error) ||
        !keep_changes(&keeping, &work, inside, true, error) ||
        !graft_seal(&work, NULL, &workspace, error))
        return false;
    owners_write(&keeping.owners, NULL, NULL, &owners);
    return draft_add_notes(&base, "owners", &owners, error) &&
           draft_add_notes(&base, "deleted", &keeping.deleted, error) &&
           draft_add_notes(&base, "workspace", &(Buffer){workspace.hex, strlen(workspace.hex), 0},
                           error) &&
           graft_seal(&base, recipe, outcome, error) && store_commit(ground->store, error);
}

static bool find_workspace(const Store *store, const Digest *outcome, Digest *workspace) {
    AUTO_BUFFER name = {0};
    Error ignored;
    return store_has_layer(store, outcome) &&
           layer_read_notes(store, outcome, "workspace", &name, &ignored) &&
           digest_parse(buffer_text(&name), workspace) && store_has_layer(store, workspace);
}

bool setup_is_whole(const Store *store, const Digest *outcome) {
    return find_workspace(store, outcome, &(Digest){0});
}

typedef struct {
    const Ground *ground;
    Digest layers[2]; /* outside the workspace, and in it */
} Outcome;

/* A path that is gone needs no thought: ground_finish passes over it. */
static bool is_untouched(const Owner *owner, void *context) {
    const Outcome *outcome = context;
    const char *inside = ground_within_workspace(outcome->ground, owner->path);
    return (inside && !*inside) || !layer_look(outcome->ground->store, &outcome->layers[!!inside],
                                               inside ? inside : owner->path, &(struct stat){0});
}

bool ground_add_setup(Ground *ground, const Digest *name, Error *error) {
    Outcome outcome = {ground, {*name}};
    AUTO_STRINGS deleted = {0};
    AUTO_BUFFER owners = {0};
    if (!find_workspace(ground->store, name, &outcome.layers[1]))
        return fail(error, "your store has no sound copy of its outcome");
    owners_filter(&ground->owners, is_untouched, &outcome);
    if (!store_commit(ground->store, error) ||
        !layer_read_paths(ground->store, name, "deleted", &deleted, error) ||
        !layer_read_notes(ground->store, name, "owners", &owners, error) ||
        !owners_read(&ground->owners, &owners, error) || !ground_prune(ground, &deleted, error))
        return false;
    if (ground->workdir[1])
        layers_add(&ground->layers, LAYER_WORK, &outcome.layers[1]);
    layers_add(&ground->layers, LAYER_BASE, name);
    /* It may also have given the user files that lie in lower layers. */
    for (size_t i = ground->layers.count; i-- > !ground->on_image;)
        if (ground->layers.items[i].kind == LAYER_BASE && !ground_hand_over(ground, i, error))
            return false;
    ground->has_setup = true;
    ground->adopted = ground->layers.count;
    return true;
}
