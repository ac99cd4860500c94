#include "rootfs/internal.h"

#include "util/process.h"

static const Account root = {.name = "root", .home = "/root"};
static const Account agent = {{SANDBOX_USER, SANDBOX_USER, 0, {0}}, "agent", HOME_PATH};

static bool is_among(const char *path, const char *const *folders, bool or_within) {
    for (; *folders; folders++)
        if (or_within ? path_within(path, *folders) != NULL : same_text(path, *folders))
            return true;
    return false;
}

static bool check_unmounted(const char *path, Error *error) {
    return !is_among(path, ARGV("/proc", "/dev", "/shared", OWN_PATH), true) ||
           fail(error, "%s is the sandbox's own; use a folder such as /opt", path);
}

static const char *first_given(const char *wish, const char *image, const char *fallback) {
    return wish ? wish : image ? image : fallback;
}

static bool start_on_system(Ground *ground, const Layers *system, const GroundWish *wish,
                            Error *error) {
    const char *workdir = ground->workdir =
        copy_text(wish->workdir ? wish->workdir : DEFAULT_WORKDIR);
    if (is_among(workdir, ARGV("/", "/etc", "/tmp", "/run", "/var", "/home", VERIFY_PATH), false))
        return fail(error, "workdir: the workspace would hide the sandbox's own %s", workdir);
    if (strlen(workdir) > WORD_MAX / 2)
        return fail(error, "workdir: %.100s… is too long", workdir);
    if (!base_check_path(workdir, error))
        return fail_within(error, "workdir");
    ground->cwd = copy_text(workdir);
    ground->has_bash = true;
    ground->user = wish->user && same_text(wish->user, "root") ? root : agent;
    layers_add_all(&ground->layers, system);
    if (wish->user && !same_text(wish->user, ground->user.name) &&
        !ground_find_account(ground, wish->user, &ground->user, error))
        return fail_within(error, "user");
    ground->owner = ground->user.ids.uid ? ground->user.ids : agent.ids;
    return base_add_folders(ground->store, workdir, wish->shared, &ground->layers, error);
}

/* A mount on one of a few folders would hide the sandbox's own files, so / stands in for those. */
static bool choose_workdir(Ground *ground, const Image *image, const GroundWish *wish,
                           Error *error) {
    const char *own = image->config.workdir;
    const char *workdir =
        first_given(wish->workdir, own && own[1] ? own : NULL, wish->default_workdir);
    struct stat status;
    ground->cwd = ground_resolve(ground, workdir ? workdir : DEFAULT_WORKDIR);
    bool hides = is_among(ground->cwd, ARGV("/etc", "/run", "/home"), false);
    ground->workdir = copy_text(hides ? "/" : ground->cwd);
    if (layer_look(ground->store, &ground->image, ground->cwd + 1, &status) &&
        !S_ISDIR(status.st_mode))
        return fail(error, "workdir: %s is not a folder in the image", ground->cwd);
    if (strlen(ground->workdir) > WORD_MAX / 2 || same_text(ground->workdir, VERIFY_PATH))
        return fail(error, "workdir: %.100s is too long, or the verifier's own", ground->workdir);
    return check_unmounted(ground->workdir, error) || fail_within(error, "workdir");
}

/* Root can use anyone's files, so for root the workspace stays with whoever has it. */
static bool choose_user(Ground *ground, const Image *image, const GroundWish *wish, Error *error) {
    const char *user = first_given(NULL, image->config.user, wish->default_user);
    AUTO_FREE char *bash = ground_resolve(ground, "/bin/bash");
    ground->has_bash = layer_look(ground->store, &ground->image, bash + 1, &(struct stat){0});
    if (!accounts_read(ground, error))
        return false;
    accounts_add_agent(ground);
    bool known = accounts_find(ground, user ? user : "0", &ground->user, error);
    ground->intended = ground->user.ids.uid;
    if (wish->user || !user || (known && wish->shuns_root && !ground->intended))
        known = accounts_find(ground, wish->user ? wish->user : "1000", &ground->user, error);
    if (!known)
        return fail_within(error, "user");
    const Owner *top = owners_find(&ground->owners, ground->workdir + 1);
    bool theirs = !ground->user.ids.uid && top && top->uid < UINT16_MAX && top->gid < UINT16_MAX;
    ground->owner = theirs ? (Ids){.uid = top->uid, .gid = top->gid} : ground->user.ids;
    return true;
}

static void start_unbuilt(Ground *ground, const GroundWish *wish) {
    ground->unbuilt = true;
    ground->image = digest_of("", 0);
    ground->workdir = copy_text(first_given(wish->workdir, NULL, DEFAULT_WORKDIR));
    ground->cwd = copy_text(ground->workdir);
    ground->user = agent;
    ground->owner = agent.ids;
}

static bool start_on_image(Ground *ground, const Image *image, const GroundWish *wish,
                           Error *error) {
    ground->on_image = true;
    if (!*image->layer.hex) {
        start_unbuilt(ground, wish);
        return true;
    }
    ground->image = image->layer;
    layers_add(&ground->layers, LAYER_BASE, &image->layer);
    strings_add_all(&ground->variables, &image->config.variables);
    return owners_read(&ground->owners, &image->owners, error) &&
           choose_workdir(ground, image, wish, error) && choose_user(ground, image, wish, error) &&
           workspace_take(ground, wish->keeps_history, error) &&
           ground_hand_over(ground, 0, error) && fittings_add(ground, wish->shared, error);
}

bool ground_start(Ground *ground, Store *store, const Layers *system, const Image *image,
                  const GroundWish *wish, Error *error) {
    *ground = (Ground){.site = site_load(error), .store = store};
    if (!ground->site || !(image ? start_on_image(ground, image, wish, error)
                                 : start_on_system(ground, system, wish, error)))
        return false;
    ground->adopted = ground->layers.count;
    return true;
}

const char *ground_locate(Ground *ground, const char *path, LayerKind *kind, Error *error) {
    if (ground->on_image) {
        AUTO_FREE char *real = ground_resolve(ground, path);
        strings_add(&ground->located, real);
        path = ground->located.items[ground->located.count - 1];
    }
    const char *inside = ground_within_workspace(ground, path + 1);
    const char *home = ground->user.ids.uid && ground->user.home[1] ? ground->user.home : HOME_PATH;
    bool users = is_among(path, ARGV(HOME_PATH, home, "/tmp", "/var/tmp"), true);
    struct stat status;
    /* What the image has there would hide a home layer's. */
    if (users && (ground->on_image || ground->has_setup) &&
        ground_look_in(ground, ground->adopted, LAYER_BASE, path + 1, &status))
        users = S_ISDIR(status.st_mode);
    *kind = inside ? LAYER_WORK : users ? LAYER_HOME : LAYER_BASE;
    if (inside)
        return inside;
    return (ground->on_image ? check_unmounted : base_check_path)(path, error) ? path + 1 : NULL;
}

bool ground_yield_to_repo(Ground *ground, const char *path, Error *error) {
    AUTO_FREE char *real = ground->on_image ? ground_resolve(ground, path) : NULL;
    AUTO_FREE char *git = real ? path_join(real + 1, ".git") : NULL;
    return !git || !layer_look(ground->store, &ground->image, git, &(struct stat){0}) ||
           ground_prune(ground, &(Strings){&git, 1}, error);
}

typedef struct {
    const Ground *ground;
    Owners modes;
    bool differ;
} Covering;

static bool note_covered(Visit *visit, void *context, Error *error) {
    Covering *covering = context;
    const Ground *ground = covering->ground;
    const char *path = visit->entry.path;
    struct stat below;
    visit->skip = visit->entry.kind != ENTRY_FOLDER ||
                  !ground_look_in(ground, ground->adopted, LAYER_BASE, path, &below);
    if (visit->skip)
        return true;
    if (S_ISLNK(below.st_mode))
        return fail(error,
                    "a fixture's folder would hide the image's link /%s; give the files in it "
                    "a fixture of their own",
                    path);
    if ((visit->skip = !S_ISDIR(below.st_mode)))
        return true;
    owners_put(&covering->modes, path, 0, 0, below.st_mode);
    covering->differ |= (below.st_mode & 01777) != visit->entry.mode;
    return true;
}

typedef struct {
    Draft draft;
    bool sound;
    Error *error;
} Mending;

static bool add_mode(const Owner *folder, void *context) {
    Mending *mending = context;
    mending->sound = mending->sound &&
                     draft_add_folder(&mending->draft, folder->path, folder->mode, mending->error);
    return true;
}

/* An overlay takes a folder's mode from its topmost layer. */
static bool mend_modes(Ground *ground, Owners *modes, Error *error) {
    AUTO_BUFFER list = {0};
    owners_write(modes, NULL, NULL, &list);
    Digest listed = digest_of(list.data, list.length), recipe = recipe_after(&listed, "modes"),
           layer;
    Mending mending = {.sound = true, .error = error};
    if (!store_recall(ground->store, &recipe, &layer)) {
        mending.sound = draft_start(ground->store, &mending.draft, error);
        owners_filter(modes, add_mode, &mending);
        mending.sound = mending.sound && graft_seal(&mending.draft, &recipe, &layer, error);
        draft_discard(&mending.draft);
    }
    if (mending.sound)
        layers_add(&ground->layers, LAYER_BASE, &layer);
    return mending.sound;
}

bool ground_adopt(Ground *ground, Error *error) {
    Covering covering = {.ground = ground};
    bool sound = true;
    for (size_t i = ground->adopted;
         sound && (ground->on_image || ground->has_setup) && i < ground->layers.count; i++) {
        AUTO_FREE char *folder = store_layer_path(ground->store, &ground->layers.items[i].name);
        sound = ground->layers.items[i].kind != LAYER_BASE ||
                (store_commit(ground->store, error) &&
                 tree_walk(AT_FDCWD, folder, "", note_covered, &covering, error));
    }
    sound = sound && (!covering.differ || mend_modes(ground, &covering.modes, error));
    owners_free(&covering.modes);
    ground->adopted = ground->layers.count;
    return sound;
}

typedef struct {
    const Ground *ground;
    const char *essential; /* a path that would be wrongly open or closed to the user */
} Pending;

static bool is_pending(const Owner *owner, void *context) {
    Pending *pending = context;
    const Ground *ground = pending->ground;
    const char *inside = ground_within_workspace(ground, owner->path);
    struct stat status = {.st_mode = S_IFDIR | 0755};
    const struct Layer *layer =
        inside && !*inside ? NULL : ground_look(ground, owner->path, &status);
    if (!layer && !(inside && !*inside))
        return false;
    bool in_base = layer && layer->kind == LAYER_BASE;
    uint32_t uid = in_base ? 0 : ground->owner.uid;
    if (uid != owner->uid && (uid == ground->user.ids.uid || owner->uid == ground->user.ids.uid))
        pending->essential = owner->path;
    return uid != owner->uid || (in_base && owner->gid) || !owner_has_mode(owner, &status);
}

bool ground_finish(Ground *ground, const char *reason, bool helpful, Error *error) {
    Pending pending = {.ground = ground};
    if (ground->owners.tree && !store_commit(ground->store, error))
        return false;
    buffer_free(&ground->pending);
    owners_write(&ground->owners, is_pending, &pending, &ground->pending);
    if (!ground->user.ids.uid && !site_check_root(ground->site, error))
        return ground->on_image && fail_within(error, "its user is root");
    if (reason && !site_check_root(ground->site, error))
        return fail_within(error, "%s", reason);
    if (pending.essential && !site_check_root(ground->site, error))
        return fail_within(error, "to give /%s its owner", pending.essential);
    ground->root = !ground->user.ids.uid || reason ||
                   (ground->site->rule->root &&
                    (helpful || ground->pending.length || ground->user.ids.group_count));
    return true;
}

void ground_fill_spec(const Ground *ground, SandboxSpec *spec) {
    spec->root = ground->root;
    spec->workdir = ground->workdir;
    spec->layers = &ground->layers;
    spec->on_image = ground->on_image;
    spec->owner = &ground->owner;
    spec->owners = ground->root ? &ground->pending : NULL;
}

void ground_free(Ground *ground) {
    layers_free(&ground->layers);
    owners_free(&ground->owners);
    free(ground->workdir);
    free(ground->cwd);
    strings_free(&ground->variables);
    strings_free(&ground->located);
    buffer_free(&ground->passwd);
    buffer_free(&ground->group);
    buffer_free(&ground->pending);
    *ground = (Ground){0};
}
