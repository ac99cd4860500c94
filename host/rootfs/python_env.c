/* A user's conda environment or venv, as a layer. It keeps its absolute path, which its scripts
 * contain, and its files' times, which Python compares with those in its compiled files. */
#include "rootfs/inputs/fixture.h"
#include "rootfs/internal.h"

char *python_env_find(const char *folder, const char *written, bool conda, Error *error) {
    const char *home = starts_with(written, "~/") ? getenv("HOME") : nullptr;
    const char *mark = conda ? "conda-meta" : "pyvenv.cfg";
    AUTO_FREE char *path =
        home ? image_path_from(home, written + 2) : image_path_from(folder, written);
    AUTO_FREE char *marked = path_join(path, mark);
    if (access(path, R_OK) < 0)
        return fail_errno_as(nullptr, error, "%s", path);
    if (access(marked, F_OK) < 0)
        return fail_as(nullptr, error, "%s is no %s: it has no %s", path,
                       conda ? "conda environment" : "venv", mark);
    return copy_text(path);
}

/* The files are walked once for the cache key and, on a miss, again to copy. One field is set. */
typedef struct {
    Hasher *hasher;
    Staging *staging;
} Pass;

static bool pass_visit(WalkEntry *visit, void *context, Error *error) {
    const Pass *pass = context;
    const struct stat *status = &visit->status;
    if (pass->staging) {
        visit->entry.mode =
            visit->entry.kind != ENTRY_FILE || visit->entry.mode & 0100 ? 0755 : 0644;
        return staging_add_visit(visit, pass->staging, error);
    }
    hasher_add_text(pass->hasher, visit->entry.path);
    if (visit->entry.kind == ENTRY_FOLDER)
        return true;
    hasher_add_number(pass->hasher, status->st_ino);
    hasher_add(pass->hasher, &status->st_ctim, sizeof status->st_ctim);
    hash_if_just_changed(pass->hasher, status);
    return true;
}

/* Of a conda installation, the other environments and the package cache are not part of it. */
static bool pass_over_top(const char *real, Pass *pass, Error *error) {
    AUTO_CLOSE int folder = open(real, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    if (folder < 0 || !folder_list(folder, &names, error))
        return fail_errno(error, "%s", real);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *as = path_join(real + 1, names.items[i]);
        if (!same_text(names.items[i], "envs") && !same_text(names.items[i], "pkgs") &&
            !tree_walk(folder, names.items[i], as, pass_visit, pass, error))
            return false;
    }
    return true;
}

/* Its programs may hold either the path as it was written or the real one. */
static bool pass_over(const char *path, Pass *pass, Error *error) {
    AUTO_FREE char *real = realpath(path, nullptr);
    if (!real)
        return fail_errno(error, "%s", path);
    if (pass->hasher)
        hasher_add_text(pass->hasher, path);
    return pass_over_top(real, pass, error) &&
           (!pass->staging || same_text(real, path) ||
            staging_add_link(pass->staging, path + 1, real, error));
}

/* The folder of the Python installation that a venv was made from, which must be copied with it.
 * nullptr if that is under /usr. The `home` in pyvenv.cfg may be a folder such as ~/.local/bin that
 * only has a link to the program; the link's target then decides. */
static char *find_python(const char *path) {
    AUTO_FREE char *config = path_join(path, "pyvenv.cfg");
    AUTO_FREE char *program = path_join(path, "bin/python");
    AUTO_FREE char *real = access(config, F_OK) == 0 ? realpath(program, nullptr) : nullptr;
    AUTO_BUFFER text = {};
    buffer_add_char(&text, '\n');
    const char *home =
        file_read(config, MIB, &text, IGNORED) ? strstr(text.data, "\nhome = /") : nullptr;
    if (!home || !real || path_within(real, "/usr"))
        return nullptr;
    home += strlen("\nhome = ");
    AUTO_FREE char *bin = format_text("%.*s", (int)strcspn(home, "\r\n"), home);
    AUTO_FREE char *real_bin = realpath(bin, nullptr);
    AUTO_FREE char *own_bin = path_parent(real);
    AUTO_FREE char *venv = realpath(path, nullptr);
    if (!real_bin || path_within(real_bin, "/usr"))
        return nullptr;
    bool copied = venv && path_within(real, venv);
    return path_parent(copied || same_text(real_bin, own_bin) ? bin : own_bin);
}

bool python_env_snapshot(Store *store, const char *path, Digest *layer, Error *error) {
    AUTO_FREE char *python = find_python(path);
    Hasher hasher = hasher_of("prefix " ROOTFS_VERSION);
    if (python && !python[1])
        return fail(error, "%s: the Python that it was made from lies in /bin", path);
    Pass pass = {.hasher = &hasher};
    if (!pass_over(path, &pass, error) || (python && !pass_over(python, &pass, error)))
        return false;
    Digest cache_key = hasher_finish(&hasher);
    AUTO_STAGING staging = {};
    pass = (Pass){.staging = &staging};
    return store_cache_lookup(store, &cache_key, layer) ||
           (staging_start(store, &staging, error) && pass_over(path, &pass, error) &&
            (!python || pass_over(python, &pass, error)) &&
            staging_finalize_shared(&staging, &cache_key, layer, error) &&
            store_commit(store, error));
}

/* Fails if the venv's bin/python is a link to a system Python that the image lacks. */
static bool check_python(const Rootfs *rootfs, const char *path, const Digest *layer,
                         Error *error) {
    AUTO_FREE char *folder = store_layer_path(rootfs->store, layer);
    AUTO_FREE char *python = path_join(path, "bin/python");
    char target[PATH_MAX];
    for (int links = 0; rootfs->on_image && links < 8; links++) {
        AUTO_FREE char *link = path_join(folder, python + 1);
        AUTO_FREE char *parent = path_parent(python);
        struct stat status;
        if (!layer_lookup(rootfs->store, layer, python + 1, &status)) {
            AUTO_FREE char *real = rootfs_resolve(rootfs, python);
            return !links || layer_lookup(rootfs->store, &rootfs->image, real + 1, &status) ||
                   !(path_within(python, "/usr") || path_within(python, "/bin")) ||
                   fail(error, "it was made from %s, which the image lacks", python);
        }
        ssize_t length = readlink(link, target, sizeof target - 1);
        if (length < 0)
            break;
        target[length] = '\0';
        free(python);
        python = path_join(parent, target);
    }
    return true;
}

bool rootfs_add_python_env(Rootfs *rootfs, const char *path, bool conda, const Digest *layer,
                           Error *error) {
    LayerKind kind;
    if (layer) {
        const char *at = rootfs_locate(rootfs, path, &kind, error);
        if (!at || (!rootfs->unbuilt && !check_python(rootfs, path, layer, error)))
            return false;
        if (kind == LAYER_WORK || !same_text(at, path + 1) ||
            rootfs_lookup_in(rootfs, rootfs->on_image ? rootfs->checked_layers : 0, LAYER_BASE, at,
                             &(struct stat){}))
            return fail(error, "%s lies in the workspace, or the image has something else there",
                        path);
        layers_add(&rootfs->layers, LAYER_HOME, layer);
        strings_add(&rootfs->built_layers, layer->hex);
        rootfs->checked_layers = rootfs->layers.count;
    }
    AUTO_STRINGS variables = {};
    rootfs_add_variables(rootfs, &rootfs->user, &variables);
    AUTO_FREE char *search =
        format_text("%s/bin:%s", path, strings_get_variable(&variables, "PATH"));
    strings_set_variable(&rootfs->variables, "PATH", search);
    strings_set_variable(&rootfs->variables, conda ? "CONDA_PREFIX" : "VIRTUAL_ENV", path);
    return true;
}
