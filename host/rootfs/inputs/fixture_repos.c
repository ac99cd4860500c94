#include "rootfs/inputs/fixture_repos.h"

#include "rootfs/inputs/git.h"
#include "util/files.h"

#define ADVICE "leave it out with `exclude`, or copy it as it is with `keep_history`"

/* A worktree's folder names its .git, and a submodule's names its work tree. Without this check, a
 * downloaded fixture could bring any repo of the user's into the sandbox. */
static bool points_back(const History *history, const char *git) {
    AUTO_FREE char *mark = path_join(history->own, "gitdir");
    AUTO_BUFFER back = {};
    if (!file_read(mark, PATH_MAX, &back, IGNORED) &&
        git_plain(history->own, ARGV("config", "--file=config", "core.worktree"), &back, IGNORED))
        buffer_add_text(&back, "/.git");
    AUTO_FREE char *named =
        format_text("%.*s", (int)strcspn(buffer_text(&back), "\n"), buffer_text(&back));
    AUTO_FREE char *path = path_join(history->own, named);
    AUTO_FREE char *real = realpath(path, nullptr);
    return real && same_text(real, git);
}

static bool is_its_own(const FixtureRepos *repos, const History *history, const char *git) {
    if (!repos->top[1])
        return true;
    return path_within(history->own, repos->top)
               ? path_within(history->common, repos->top) != nullptr
               : points_back(history, git);
}

bool fixture_repos_look_at(FixtureRepos *repos, int folder, const char *name, const char *path,
                           bool kept, bool *found, Error *error) {
    bool named = same_text(path_name(name), ".git");
    *found =
        named || (folder_has(folder, name, "HEAD") &&
                  (folder_has(folder, name, "refs") || folder_has(folder, name, "packed-refs")));
    if (!*found)
        return true;
    AUTO_FREE char *git = path_join(repos->top, path);
    AUTO(history_free) History history = {};
    /* A .git with no objects, such as one that only adds a hook, gives nothing away. */
    if (!(*found = history_find(repos->root, git, &history)))
        return !named || !kept || !folder_has(folder, name, "objects") ||
               fail(error, "%s is no valid repo, so its history can't be cut; " ADVICE, path);
    if (!kept)
        return true;
    if (!is_its_own(repos, &history, git))
        return fail(error, "%s leads to %s, of which it is no worktree or submodule; " ADVICE, path,
                    history.common);
    *APPEND(repos->items, repos->count) = (struct FixtureRepo){copy_text(path), history};
    history = (History){};
    return true;
}

static int deepest_first(const void *left, const void *right) {
    return (int)entry_path_depth(((const struct FixtureRepo *)right)->path) -
           (int)entry_path_depth(((const struct FixtureRepo *)left)->path);
}

/* Submodules come first, since their parents name their new commits. An index records no times:
 * it would have inode numbers too, and the same fixture would not give the same digest twice. */
bool fixture_repos_prune(Store *store, FixtureRepos *repos, const Filter *filter, const char *to,
                         Error *error) {
    if (repos->count)
        qsort(repos->items, repos->count, sizeof *repos->items, deepest_first);
    for (size_t i = 0; i < repos->count; i++) {
        const char *path = repos->items[i].path, *name = path_name(path);
        AUTO_FREE char *made = path_join(to, path);
        AUTO_FREE char *within = same_text(name, ".git")
                                     ? format_text("%.*s", (int)(name - path - (name > path)), path)
                                     : copy_text(path);
        PrunedRepo pruned = {
            .to = made, .filter = filter, .within = within, .drops_tags = repos->drops_tags};
        if (!history_prune(store, &repos->items[i].history, &pruned, error))
            return fail_within(error, "can't cut the history of %s", *path ? path : "this repo");
    }
    return true;
}

void fixture_repos_free(FixtureRepos *repos) {
    for (size_t i = 0; i < repos->count; i++) {
        free(repos->items[i].path);
        history_free(&repos->items[i].history);
    }
    free(repos->items);
}
