/* Pruning a repo that came with an image to what its HEAD reaches, since later commits may hold the
 * task's solution.
 *
 * Its .git is untrusted, and its configuration could make git run programs, so git never opens it.
 * Its objects and refs are hard-linked into a bare repo of ours, with none of the image's symbolic
 * links, alternates, hooks or settings. A new repo then fetches HEAD from that one. */
#include "rootfs/inputs/git.h"
#include "rootfs/internal.h"

/* Follows a file such as .git or commondir that names a folder. With no such file, it gives
 * `fallback`, or else the path itself. Paths are absolute. */
static char *follow_gitfile(const Rootfs *rootfs, const char *folder, const char *name,
                            const char *fallback) {
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FREE char *real = rootfs_resolve(rootfs, path);
    AUTO_BUFFER text = {};
    if (!layer_read(rootfs->store, &rootfs->image, real + 1, &text, IGNORED) || !text.length)
        return fallback ? copy_text(fallback) : copy_text(real);
    text.data[strcspn(text.data, "\r\n")] = '\0';
    AUTO_FREE char *named = path_join(
        folder, text.data + (starts_with(text.data, "gitdir: ") ? strlen("gitdir: ") : 0));
    return rootfs_resolve(rootfs, named);
}

static char *find_git_folder(const Rootfs *rootfs, const char *repo) {
    AUTO_FREE char *folder = format_text("/%s", repo);
    return follow_gitfile(rootfs, folder, ".git", nullptr);
}

static bool has(const Rootfs *rootfs, const char *folder, const char *name, mode_t type) {
    AUTO_FREE char *path = path_join(folder, name);
    struct stat status;
    return layer_lookup(rootfs->store, &rootfs->image, path + 1, &status) &&
           (status.st_mode & S_IFMT) == type;
}

char *history_find(const Rootfs *rootfs, const char *repo) {
    AUTO_FREE char *own = find_git_folder(rootfs, repo);
    AUTO_FREE char *common = follow_gitfile(rootfs, own, "commondir", own);
    return common[1] && has(rootfs, own, "HEAD", S_IFREG) && has(rootfs, common, "objects", S_IFDIR)
               ? copy_text(common + 1)
               : nullptr;
}

static bool is_object_or_ref(WalkEntry *visit, void *unused) {
    (void)unused;
    const char *path = visit->entry.path;
    visit->skip = visit->entry.kind == ENTRY_LINK || path_within(path, "objects/info") ||
                  !(path_within(path, "objects") || path_within(path, "refs") ||
                    same_text(path, "packed-refs") || same_text(path, "shallow"));
    return !visit->skip;
}

static bool copy_text_file(const Rootfs *rootfs, const char *folder, const char *name,
                           const char *to, Error *error) {
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FREE char *copy = path_join(to, name);
    AUTO_FREE char *parent = path_parent(copy);
    AUTO_BUFFER text = {};
    return !has(rootfs, folder, name, S_IFREG) ||
           (layer_read(rootfs->store, &rootfs->image, path + 1, &text, error) &&
            folder_make_all(parent, 0755, error) &&
            file_replace(copy, text.data, text.length, error));
}

static bool uses_sha256(const Rootfs *rootfs, const char *common) {
    AUTO_FREE char *path = path_join(common, "config");
    AUTO_BUFFER text = {};
    layer_read(rootfs->store, &rootfs->image, path + 1, &text, IGNORED);
    return strcasestr(buffer_text(&text), "objectformat = sha256");
}

/* Tries the whole history, then the last commit alone, which is all that a partial clone has. */
static bool fetch(const char *from, const char *to, const char *commit, Error *error) {
    for (const char *const *depth = ARGV("--update-shallow", "--depth=1"); *depth; depth++)
        if (git_plain(to,
                      ARGV("-c", "fetch.unpackLimit=1", "-c", "core.fsync=none", "-c",
                           "protocol.version=2", "fetch", "--quiet", "--no-tags",
                           "--no-write-fetch-head", "--no-recurse-submodules", *depth, "--", from,
                           commit),
                      nullptr, error))
            return true;
    return false;
}

static bool give_plain_mode(WalkEntry *visit, void *unused, Error *error) {
    (void)unused;
    return fchmodat(visit->folder, visit->name, visit->entry.kind == ENTRY_FOLDER ? 0755 : 0644,
                    0) == 0 ||
           fail_errno(error, "%s", visit->entry.path);
}

/* Makes a repo in `to` with the HEAD of `from`, and an index for the work tree at `files`. If
 * `from` has no commit yet, the new repo is empty. */
static bool fill_repo(const char *from, const char *to, const char *files, bool sha256,
                      Error *error) {
    AUTO_BUFFER commit = {};
    AUTO_BUFFER branch = {};
    bool on_branch =
        git_plain(from, ARGV("--git-dir=.", "symbolic-ref", "--quiet", "HEAD"), &branch, IGNORED) &&
        starts_with(buffer_text(&branch), "refs/heads/");
    const char *name = on_branch ? branch.data + strlen("refs/heads/") : "main";
    AUTO_FREE char *work_tree = format_text("--work-tree=%s", files);
    if (!git_init(to, name, sha256, "", error))
        return false;
    if (!git_plain(from, ARGV("--git-dir=.", "rev-parse", "--verify", "--quiet", "HEAD"), &commit,
                   IGNORED))
        return on_branch || fail(error, "its HEAD can't be read");
    return fetch(from, to, commit.data, error) &&
           git_plain(to,
                     ARGV("-c", "core.logAllRefUpdates=false", "update-ref", "HEAD", commit.data),
                     nullptr, error) &&
           git_plain(to, ARGV("read-tree", "HEAD"), nullptr, error) &&
           git_plain(to,
                     ARGV("--git-dir=.git", work_tree, "update-index", "-q", "--ignore-submodules",
                          "--refresh"),
                     nullptr, error);
}

bool history_prune(const Rootfs *rootfs, const char *repo, const char *to, Error *error) {
    AUTO_FREE char *own = find_git_folder(rootfs, repo);
    AUTO_FREE char *common = follow_gitfile(rootfs, own, "commondir", own);
    AUTO_FREE char *image = store_layer_path(rootfs->store, &rootfs->image);
    AUTO_FREE char *objects = path_join(image, common + 1);
    AUTO_FREE char *files = path_join(image, repo);
    AUTO_FREE char *pruned = path_join(to, ".git");
    bool sha256 = uses_sha256(rootfs, common);
    const char *format = sha256 ? "--object-format=sha256" : "--object-format=sha1";
    AUTO_STAGING copy = {};
    return staging_start(rootfs->store, &copy, error) &&
           git_plain(copy.path, ARGV("init", "--quiet", "--bare", "--template=", format), nullptr,
                     error) &&
           link_tree(&copy, objects, is_object_or_ref, nullptr, error) &&
           copy_text_file(rootfs, own, "HEAD", copy.path, error) &&
           fill_repo(copy.path, to, files, sha256, error) &&
           copy_text_file(rootfs, common, "info/exclude", pruned, error) &&
           tree_walk(AT_FDCWD, pruned, ".git", give_plain_mode, nullptr, error);
}
