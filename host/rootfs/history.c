/* The repo is untrusted, and its configuration could make git run programs, so git never opens it.
 * Its objects and refs go into a bare repo of ours, with none of its symbolic links, hooks or
 * settings. A new repo then fetches HEAD and its past tags from that one. */
#include "rootfs/history.h"

#include "rootfs/inputs/git.h"
#include "rootfs/inputs/lfs.h"
#include "rootfs/internal.h"

#define TEXT_SIZE_MAX (16 * MIB)
#define SUBMODULE_MODE "160000 "

/* `folder` is an absolute path within `root`. Only a plain file is read. */
static bool read_text(const char *root, const char *folder, const char *name, Buffer *text) {
    AUTO_FREE char *path = format_text(".%s%s%s", folder, *name ? "/" : "", name);
    AUTO_CLOSE int top = open(root, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int fd = open_beneath(top, path, O_RDONLY | O_NONBLOCK);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           file_read_descriptor(fd, TEXT_SIZE_MAX, text, IGNORED);
}

/* Where a file such as .git or commondir leads, or nullptr if `path` is no such file. */
static char *follow_gitfile(const char *root, const char *path) {
    AUTO_FREE char *real = path_resolve_in(root, path);
    AUTO_FREE char *folder = path_parent(path);
    AUTO_BUFFER text = {};
    if (!read_text(root, real, "", &text) || !text.length)
        return nullptr;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    AUTO_FREE char *named = path_join(
        folder, text.data + (starts_with(text.data, "gitdir: ") ? strlen("gitdir: ") : 0));
    return path_resolve_in(root, named);
}

bool history_find(const char *root, const char *path, History *history) {
    char *own = follow_gitfile(root, path);
    own = own ? own : path_resolve_in(root, path);
    AUTO_FREE char *commondir = path_join(own, "commondir");
    char *common = follow_gitfile(root, commondir);
    *history = (History){root, own, common ? common : copy_text(own), false};
    /* After too many links, a path still has some, and those could lead out of `root`. */
    AUTO_FREE char *objects = format_text(".%s/objects", history->common);
    AUTO_CLOSE int top = open(root, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int found = open_beneath(top, objects, O_PATH | O_NOFOLLOW);
    AUTO_BUFFER head = {};
    struct stat status;
    history->has_objects = history->common[1] && found >= 0 && fstat(found, &status) == 0;
    return history->has_objects && S_ISDIR(status.st_mode) && read_text(root, own, "HEAD", &head);
}

void history_free(History *history) {
    free(history->own);
    free(history->common);
    *history = (History){};
}

static bool is_ref(const WalkEntry *visit) {
    const char *path = visit->entry.path;
    return visit->entry.kind != ENTRY_LINK &&
           (path_within(path, "refs") || is_one_of(path, ARGV("packed-refs", "shallow")));
}

static bool is_object_or_ref(WalkEntry *visit, void *) {
    const char *path = visit->entry.path;
    visit->skip =
        !is_ref(visit) && (visit->entry.kind == ENTRY_LINK || !path_within(path, "objects") ||
                           path_within(path, "objects/info"));
    return !visit->skip;
}

static bool copy_if_ref(WalkEntry *visit, void *staging, Error *error) {
    visit->skip = !is_ref(visit);
    return visit->skip || staging_add_visit(visit, staging, error);
}

static bool copy_text_file(const char *root, const char *folder, const char *name, const char *to,
                           Error *error) {
    AUTO_FREE char *copy = path_join(to, name);
    AUTO_FREE char *parent = path_parent(copy);
    AUTO_BUFFER text = {};
    return !read_text(root, folder, name, &text) ||
           (folder_make_all(parent, 0755, error) &&
            file_replace(copy, text.data, text.length, error));
}

/* The user's own objects are read where they are. Those in the store are linked, which leaves
 * behind any list of alternates: its paths would be taken for this machine's. */
static bool fill_copy(Staging *copy, const History *history, bool sha256, Error *error) {
    bool on_host = same_text(history->root, "/");
    AUTO_FREE char *common = path_join(history->root, history->common + 1);
    return git_init_bare(copy->path, "main", sha256, error) &&
           (on_host ? git_borrow_objects(copy->path, common, error) &&
                          tree_walk(AT_FDCWD, common, "", copy_if_ref, copy, error)
                    : link_tree(copy, common, is_object_or_ref, nullptr, error)) &&
           copy_text_file(history->root, history->own, "HEAD", copy->path, error);
}

static bool is_bare(const PrunedRepo *pruned) {
    return !same_text(path_name(pruned->to), ".git");
}

/* `line` is MODE TYPE ID\tPATH. A submodule that has been cut has a new commit too. */
static void list_if_kept(const PrunedRepo *pruned, const char *line, Buffer *kept) {
    const char *path = strchr(line, '\t') + 1;
    AUTO_FREE char *whole = path_join(pruned->within, path);
    if (!filter_keeps(pruned->filter, whole) ||
        (is_bare(pruned) && globs_match(&pruned->filter->exclude, path)))
        return;
    AUTO_FREE char *inner = format_text("--git-dir=../%s/.git", path);
    AUTO_BUFFER commit = {};
    if (starts_with(line, SUBMODULE_MODE) && !is_bare(pruned) && entry_path_is_valid(path) &&
        git_plain(pruned->to, ARGV(inner, "rev-parse", "--verify", "HEAD"), &commit, IGNORED))
        buffer_printf(kept, SUBMODULE_MODE "%s\t%s", commit.data, path);
    else
        buffer_add_text(kept, line);
    buffer_add_char(kept, '\0');
}

/* Replaces `commit` by one that has no parent, and only the files that the filter keeps. */
static bool filter_commit(const char *copy, const PrunedRepo *pruned, Buffer *commit,
                          Error *error) {
    AUTO_BUFFER files = {};
    AUTO_BUFFER kept = {};
    AUTO_BUFFER tree = {};
    if (!git_plain(copy, ARGV("ls-tree", "-r", "-z", commit->data), &files, error))
        return false;
    for (size_t at = 0; at < files.length; at += strlen(files.data + at) + 1)
        list_if_kept(pruned, files.data + at, &kept);
    buffer_free(commit);
    return git_run(GIT_PLAIN, copy, ARGV("update-index", "-z", "--index-info"), &kept, nullptr,
                   error) &&
           git_plain(copy, ARGV("write-tree"), &tree, error) &&
           git_plain(copy, ARGV("commit-tree", "-m", "Start", tree.data), commit, error);
}

static bool fetch(const char *copy, const PrunedRepo *pruned, const char *commit, bool history,
                  Error *error) {
    GitPart part = {commit, history, !pruned->drops_tags, nullptr};
    AUTO_BUFFER tags = {};
    return git_list_tags(copy, &part, &tags, error) &&
           git_fetch_part(pruned->to, copy, copy, &part, &tags, error);
}

/* A partial clone may have the files of its last commit alone. */
static bool fill_repo(const char *copy, const PrunedRepo *pruned, const char *commit,
                      Error *error) {
    AUTO_FREE char *work_tree =
        pruned->files ? format_text("--work-tree=%s", pruned->files) : nullptr;
    return (fetch(copy, pruned, commit, true, error) ||
            fetch(copy, pruned, commit, false, error)) &&
           git_plain(pruned->to,
                     ARGV("-c", "core.logAllRefUpdates=false", "update-ref", "HEAD", commit),
                     nullptr, error) &&
           (is_bare(pruned) || git_plain(pruned->to, ARGV("read-tree", "HEAD"), nullptr, error)) &&
           (!work_tree || git_plain(pruned->to,
                                    ARGV("--git-dir=.", work_tree, "update-index", "-q",
                                         "--ignore-submodules", "--refresh"),
                                    nullptr, error));
}

/* A repo with no commit yet becomes an empty one. But a bare one that has branches, and none by the
 * name in its HEAD, would lose them all unnoticed. */
static bool make_repo(const char *copy, const PrunedRepo *pruned, bool sha256, Error *error) {
    AUTO_BUFFER commit = {};
    AUTO_BUFFER branch = {};
    AUTO_BUFFER refs = {};
    bool on_branch =
        git_plain(copy, ARGV("--git-dir=.", "symbolic-ref", "--quiet", "HEAD"), &branch, IGNORED) &&
        starts_with(buffer_text(&branch), "refs/heads/");
    const char *name = on_branch ? branch.data + strlen("refs/heads/") : "main";
    AUTO_FREE char *parent = path_parent(pruned->to);
    if (!(is_bare(pruned) ? git_init_bare(pruned->to, name, sha256, error)
                          : git_init(parent, name, sha256, "", error)))
        return false;
    if (git_plain(copy, ARGV("--git-dir=.", "rev-parse", "--verify", "--quiet", "HEAD"), &commit,
                  IGNORED))
        return (!pruned->filter || filter_is_empty(pruned->filter) ||
                filter_commit(copy, pruned, &commit, error)) &&
               fill_repo(copy, pruned, commit.data, error);
    if (!on_branch)
        return fail(error, "its HEAD can't be read");
    return !is_bare(pruned) ||
           (git_plain(copy, ARGV("for-each-ref", "--count=1"), &refs, error) &&
            (!refs.length || fail(error, "its HEAD names the branch %s, which it lacks", name)));
}

static bool keep_lfs(const History *history, const PrunedRepo *pruned, Error *error) {
    AUTO_CLOSE int top = open(history->root, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int common = open_beneath(top, history->common + 1, O_PATH | O_DIRECTORY);
    AUTO_FREE char *folder = path_parent(pruned->to);
    return is_bare(pruned) || lfs_carry_over(common, folder, error);
}

static bool give_plain_mode(WalkEntry *visit, void *, Error *error) {
    return fchmodat(visit->folder, visit->name, visit->entry.kind == ENTRY_FOLDER ? 0755 : 0644,
                    0) == 0 ||
           fail_errno(error, "%s", visit->entry.path);
}

bool history_prune(Store *store, const History *history, const PrunedRepo *pruned, Error *error) {
    AUTO_BUFFER settings = {};
    AUTO_STAGING copy = {};
    read_text(history->root, history->common, "config", &settings);
    bool sha256 = strcasestr(buffer_text(&settings), "objectformat = sha256");
    return staging_start(store, &copy, error) && fill_copy(&copy, history, sha256, error) &&
           make_repo(copy.path, pruned, sha256, error) && keep_lfs(history, pruned, error) &&
           copy_text_file(history->root, history->common, "info/exclude", pruned->to, error) &&
           tree_walk(AT_FDCWD, pruned->to, ".git", give_plain_mode, nullptr, error);
}
