/* What every sandbox has, whatever its image holds: mount points, accounts, a home and a name. */
#include "rootfs/internal.h"

/* Makes a folder and those above it. Any that a base layer has keeps its mode. */
static bool add_way(const Ground *ground, Draft *draft, const char *path, Error *error) {
    for (size_t length = 0; path[length];) {
        length += 1 + strcspn(path + length + 1, "/");
        AUTO_FREE char *folder = format_text("%.*s", (int)length, path);
        struct stat status;
        bool there = ground_look(ground, folder, &status) && S_ISDIR(status.st_mode);
        if (!draft_add_folder(draft, folder, there ? status.st_mode & 01777 : 0755, error))
            return false;
    }
    return true;
}

/* A base layer that has it already may have it as the user's, and must not be covered. */
static bool add_folder(const Ground *ground, Draft *draft, const char *path, Error *error) {
    struct stat status;
    return (ground_look_in(ground, ground->layers.count, LAYER_BASE, path, &status) &&
            S_ISDIR(status.st_mode)) ||
           add_way(ground, draft, path, error);
}

/* Ours comes before the image's own text, whose settings therefore win. */
static bool add_text(const Ground *ground, Draft *draft, const char *path, const char *before,
                     Error *error) {
    AUTO_BUFFER text = {0};
    AUTO_FREE char *real = ground_resolve(ground, path);
    Error absent;
    buffer_add_text(&text, before);
    layer_read(ground->store, &ground->image, real + 1, &text, &absent);
    return draft_add_file(draft, path, text.data, text.length, 0644, error);
}

static bool fill_base(const Ground *ground, Draft *draft, const Strings *shared, Error *error) {
    const char *workdir = ground->workdir[1] ? ground->workdir : UNUSED_WORKDIR;
    const char *const folders[] = {"home", "root", "run", workdir + 1};
    const Buffer *passwd = &ground->passwd, *group = &ground->group;
    struct stat status;
    for (size_t i = 0; i < LENGTH(folders); i++)
        if (!add_folder(ground, draft, folders[i], error))
            return false;
    for (size_t i = 0; i < shared->count; i++) {
        AUTO_FREE char *path = path_join("shared", shared->items[i]);
        if (!add_folder(ground, draft, path, error))
            return false;
    }
    if (layer_look(ground->store, &ground->image, "etc", &status) && !S_ISDIR(status.st_mode))
        return fail(error, "the image's /etc is not a folder");
    return add_way(ground, draft, "etc", error) &&
           draft_add_file(draft, "etc/passwd", passwd->data, passwd->length, 0644, error) &&
           draft_add_file(draft, "etc/group", group->data, group->length, 0644, error) &&
           draft_add_file(draft, "etc/hostname", "trialbox\n", strlen("trialbox\n"), 0644, error) &&
           add_text(ground, draft, "etc/hosts", ETC_HOSTS, error) &&
           add_text(ground, draft, "etc/gitconfig", ETC_GITCONFIG, error);
}

static bool fill_home(const Ground *ground, Draft *draft, const Strings *shared, Error *error) {
    (void)shared;
    AUTO_FREE char *home = ground_resolve(ground, ground->user.home);
    return draft_add_folder(draft, &OWN_PATH[1], 0755, error) &&
           draft_add_folder(draft, &HOME_PATH[1], 0755, error) &&
           (!starts_with(home, "/home/") || ground_look(ground, home + 1, &(struct stat){0}) ||
            draft_add_folder(draft, home + 1, 0755, error));
}

bool fittings_add(Ground *ground, const Strings *shared, Error *error) {
    static const struct {
        LayerKind kind;
        bool (*fill)(const Ground *ground, Draft *draft, const Strings *shared, Error *error);
    } parts[] = {{LAYER_BASE, fill_base}, {LAYER_HOME, fill_home}};
    Hasher hasher;
    hasher_start(&hasher);
    hasher_add_text(&hasher, ground->layers.items->identity.hex);
    hasher_add_text(&hasher, ground->workdir);
    hasher_add_text(&hasher, ground->user.home);
    hasher_add_strings(&hasher, shared);
    Digest common = hasher_finish(&hasher), layers[LENGTH(parts)];
    if (!ground->user.ids.uid && !ground_look(ground, &HOME_PATH[1], &(struct stat){0}))
        owners_put(&ground->owners, &HOME_PATH[1], SANDBOX_USER, SANDBOX_USER, 0755);
    for (size_t i = 0; i < LENGTH(parts); i++) {
        Digest recipe = recipe_after(&common, layer_kind_names[parts[i].kind]);
        AUTO_DRAFT draft = {0};
        if (!store_recall(ground->store, &recipe, &layers[i]) &&
            !(draft_start(ground->store, &draft, error) &&
              parts[i].fill(ground, &draft, shared, error) &&
              graft_seal(&draft, &recipe, &layers[i], error)))
            return false;
    }
    for (size_t i = 0; i < LENGTH(parts); i++)
        layers_add(&ground->layers, parts[i].kind, &layers[i]);
    return true;
}
