/* The layers that add what every sandbox needs to an image: mount points, accounts, a home folder
 * and a host name. */
#include "rootfs/internal.h"

/* Makes a folder and those above it. Any that a base layer has keeps its mode. */
static bool add_with_parents(const Rootfs *rootfs, Staging *staging, const char *path,
                             Error *error) {
    for (size_t length = 0; path[length];) {
        length += 1 + strcspn(path + length + 1, "/");
        AUTO_FREE char *folder = format_text("%.*s", (int)length, path);
        struct stat status;
        bool there = rootfs_lookup(rootfs, folder, &status) && S_ISDIR(status.st_mode);
        if (!staging_add_folder(staging, folder, there ? status.st_mode & 01777 : 0755, error))
            return false;
    }
    return true;
}

/* Skips a folder that a base layer has: covering it could change its owner. */
static bool add_folder(const Rootfs *rootfs, Staging *staging, const char *path, Error *error) {
    struct stat status;
    return (rootfs_lookup_in(rootfs, rootfs->layers.count, LAYER_BASE, path, &status) &&
            S_ISDIR(status.st_mode)) ||
           add_with_parents(rootfs, staging, path, error);
}

/* Writes `before`, and then the image's own file at that path, whose settings therefore win. */
static bool add_text(const Rootfs *rootfs, Staging *staging, const char *path, const char *before,
                     Error *error) {
    AUTO_BUFFER text = {};
    AUTO_FREE char *real = rootfs_resolve(rootfs, path);
    buffer_add_text(&text, before);
    layer_read(rootfs->store, &rootfs->image, real + 1, &text, IGNORED);
    return staging_add_file(staging, path, text.data, text.length, 0644, error);
}

/* The folders on the way to such a workspace are the user's, and so belong in a home layer. */
static bool works_at_home(const Rootfs *rootfs) {
    return rootfs->adds_agent && path_within(rootfs->workdir, HOME_PATH);
}

static bool fill_base(const Rootfs *rootfs, Staging *staging, const Strings *shared, Error *error) {
    const char *const folders[] = {"home", "root", "run",
                                   works_at_home(rootfs) ? "" : rootfs->workdir + 1};
    const Buffer *passwd = &rootfs->passwd, *group = &rootfs->group;
    struct stat status;
    for (size_t i = 0; i < LENGTH(folders); i++)
        if (!add_folder(rootfs, staging, folders[i], error))
            return false;
    for (size_t i = 0; i < shared->count; i++) {
        AUTO_FREE char *path = path_join("shared", shared->items[i]);
        if (!add_folder(rootfs, staging, path, error))
            return false;
    }
    if (layer_lookup(rootfs->store, &rootfs->image, "etc", &status) && !S_ISDIR(status.st_mode))
        return fail(error, "the image's /etc is not a folder");
    return add_with_parents(rootfs, staging, "etc", error) &&
           staging_add_file(staging, "etc/passwd", passwd->data, passwd->length, 0644, error) &&
           staging_add_file(staging, "etc/group", group->data, group->length, 0644, error) &&
           staging_add_file(staging, "etc/hostname", "trialbox\n", strlen("trialbox\n"), 0644,
                            error) &&
           add_text(rootfs, staging, "etc/hosts", ETC_HOSTS, error) &&
           add_text(rootfs, staging, "etc/gitconfig", ETC_GITCONFIG, error);
}

static bool fill_home(const Rootfs *rootfs, Staging *staging, const Strings *, Error *error) {
    AUTO_FREE char *home = rootfs_resolve(rootfs, rootfs->user.home);
    return staging_add_folder(staging, &OWN_PATH[1], 0755, error) &&
           (!rootfs->adds_agent || staging_add_folder(staging, &HOME_PATH[1], 0755, error)) &&
           (!works_at_home(rootfs) ||
            staging_add_folder(staging, rootfs->workdir + 1, 0755, error)) &&
           (!starts_with(home, "/home/") || rootfs_lookup(rootfs, home + 1, &(struct stat){}) ||
            staging_add_folder(staging, home + 1, 0755, error));
}

bool skeleton_add(Rootfs *rootfs, const Strings *shared, Error *error) {
    static const struct {
        LayerKind kind;
        bool (*fill)(const Rootfs *rootfs, Staging *staging, const Strings *shared, Error *error);
    } parts[] = {{LAYER_BASE, fill_base}, {LAYER_HOME, fill_home}};
    Hasher hasher = hasher_of(rootfs->layers.items->identity.hex);
    hasher_add_text(&hasher, rootfs->workdir);
    hasher_add_text(&hasher, rootfs->user.home);
    hasher_add_strings(&hasher, shared);
    if (!rootfs->adds_agent)
        hasher_add_text(&hasher, "no agent");
    Digest common = hasher_finish(&hasher), layers[LENGTH(parts)];
    if (rootfs->adds_agent && !rootfs->user.ids.uid &&
        !rootfs_lookup(rootfs, &HOME_PATH[1], &(struct stat){}))
        owners_put(&rootfs->owners, &HOME_PATH[1], SANDBOX_USER, SANDBOX_USER, 0755);
    for (size_t i = 0; i < LENGTH(parts); i++) {
        Digest cache_key = cache_key_after(&common, layer_kind_names[parts[i].kind]);
        AUTO_STAGING staging = {};
        if (!store_cache_lookup(rootfs->store, &cache_key, &layers[i]) &&
            !(staging_start(rootfs->store, &staging, error) &&
              parts[i].fill(rootfs, &staging, shared, error) &&
              staging_finalize_shared(&staging, &cache_key, &layers[i], error)))
            return false;
    }
    for (size_t i = 0; i < LENGTH(parts); i++)
        layers_add(&rootfs->layers, parts[i].kind, &layers[i]);
    return true;
}
