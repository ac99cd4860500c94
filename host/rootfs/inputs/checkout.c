#include "rootfs/inputs/checkout.h"

#include "rootfs/inputs/git.h"
#include "util/files.h"

#define SETTINGS "[submodule]\n\tactive = .\n"

bool checkout_init(const char *folder, const char *commit, Error *error) {
    return git_init(folder, "main", strlen(commit) > 40, SETTINGS, error);
}

static bool borrow(const char *git, const RepoPin *pin, Error *error) {
    return git_borrow_objects(git, pin->common, error) &&
           (!pin->graph || git_borrow_objects(git, pin->graph, error));
}

bool checkout_start_reader(Store *store, const RepoPin *pin, Staging *reader, Error *error) {
    return staging_start(store, reader, error) &&
           git_init_bare(reader->path, "main", strlen(pin->commit) > 40, error) &&
           borrow(reader->path, pin, error);
}

/* Git lists a folder just before what it held, which needs no whiteout of its own. Nor does a file
 * or folder whose place one of the other kind has taken. */
static bool hide_deleted(Staging *staging, const char *at, const char *from, const char *to,
                         Error *error) {
    AUTO_FREE char *folder = path_join(staging->path, at);
    AUTO_BUFFER deleted = {};
    if (!git_plain(folder,
                   ARGV("diff-tree", "-r", "-t", "-z", "--name-only", "--diff-filter=D",
                        "--ignore-submodules=none", from, to),
                   &deleted, error))
        return false;
    const char *last = nullptr;
    for (size_t i = 0; i < deleted.length; i += strlen(deleted.data + i) + 1) {
        if (last && path_within(deleted.data + i, last))
            continue;
        last = deleted.data + i;
        AUTO_FREE char *path = path_join(at, last);
        if (!entry_path_is_valid(path))
            return fail(error, "%.100s is no path that a layer can have", last);
        AUTO_CLOSE int taken = open_beneath(staging->root, path, O_PATH | O_NOFOLLOW);
        if (taken < 0 && !staging_add_whiteout(staging, path, error))
            return false;
    }
    return true;
}

/* Given two commits, git writes only what differs, and the index keeps what it has of the rest. */
bool checkout_files(Staging *staging, const char *at, const RepoPin *pin, const char *commit,
                    const LowerCheckout *lower, Error *error) {
    AUTO_FREE char *folder = path_join(staging->path, at);
    AUTO_FREE char *git = path_join(folder, ".git");
    AUTO_FREE char *index = path_join(at, ".git/index");
    if (!checkout_init(folder, commit, error) || !borrow(git, pin, error))
        return false;
    if (!lower)
        return git_plain(folder, ARGV("-c", "checkout.workers=0", "read-tree", "-mu", commit),
                         nullptr, error);
    AUTO_FREE char *lower_index = path_join(lower->folder, ".git/index");
    AUTO_BUFFER entries = {};
    return file_read(lower_index, GIB, &entries, error) &&
           staging_add_file(staging, index, entries.data, entries.length, 0644, error) &&
           git_plain(folder, ARGV("read-tree", "-mu", lower->commit, commit), nullptr, error) &&
           hide_deleted(staging, at, lower->commit, commit, error);
}

typedef struct {
    const Filter *filter;
    Strings folders;
    size_t kept;
} Pruning;

static bool prune_one(WalkEntry *visit, void *context, Error *error) {
    Pruning *pruning = context;
    const char *path = visit->entry.path;
    bool history = same_text(visit->name, ".git");
    if (!history && visit->entry.kind == ENTRY_FOLDER) {
        strings_add(&pruning->folders, path);
        return true;
    }
    visit->skip = true;
    if (history || !filter_keeps(pruning->filter, path))
        return remove_tree(visit->folder, visit->name, error);
    pruning->kept++;
    return true;
}

bool checkout_filter(const char *folder, const Filter *filter, Error *error) {
    Pruning pruning = {.filter = filter};
    AUTO_CLOSE int top = open(folder, FOLDER_FLAGS);
    bool pruned = tree_walk(AT_FDCWD, folder, "", prune_one, &pruning, error);
    for (size_t i = pruning.folders.count; i-- > 0;)
        unlinkat(top, pruning.folders.items[i], AT_REMOVEDIR);
    strings_free(&pruning.folders);
    return pruned && (pruning.kept || fail(error, "`include` and `exclude` leave no file")) &&
           checkout_init(folder, "", error) &&
           git_plain(folder, ARGV("-c", "core.fsync=none", "add", "--all", "--force"), nullptr,
                     error) &&
           git_plain(folder,
                     ARGV("-c", "core.logAllRefUpdates=false", "commit", "--quiet", "-m", "Start"),
                     nullptr, error);
}

static bool set_time(int folder, const char *path, time_t time) {
    return utimensat(folder, path, (struct timespec[]){{time, 0}, {time, 0}}, 0) == 0;
}

/* An index must be newer than its files, or git reads them all again at the first `git status`. An
 * LFS file is compared by its pointer, which the commit has. */
static bool record_times(const char *folder, gid_t group, time_t time, Error *error) {
    AUTO_FREE char *path = path_join(folder, ".git");
    AUTO_CLOSE int git = open(path, FOLDER_FLAGS);
    if (!git_plain(folder,
                   ARGV("-c", "filter.lfs.clean=git cat-file blob HEAD:%f", "-c",
                        "core.preloadIndex=false", "update-index", "-q", "--ignore-missing",
                        "--refresh", "--force-write-index"),
                   nullptr, error))
        return false;
    return ((unlinkat(git, "objects/info/alternates", 0) == 0 || errno == ENOENT) &&
            set_time(git, "objects/info", time) && fchmodat(git, "index", 0644, 0) == 0 &&
            fchownat(git, "index", (uid_t)-1, group, 0) == 0 && set_time(git, "index", time + 1) &&
            set_time(git, ".", time + 1)) ||
           fail_errno(error, "%s", path);
}

bool checkout_normalize(Staging *staging, const Strings *repos, time_t time, Error *error) {
    if (!staging_normalize(staging, time, error))
        return false;
    for (size_t i = repos->count; i-- > 0;)
        if (!record_times(repos->items[i], staging->store->group, time, error))
            return false;
    return true;
}
