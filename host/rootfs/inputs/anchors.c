/* The first anchors are commits whose distance from the root is a round number. The commits after
 * them are put into groups, as a log-structured merge tree does with writes: each starts a group,
 * and a group joins the one before it unless that changed over twice as many bytes. Each group ends
 * at an anchor. So a large change is stored only a few times, and there are only a few groups. */
#include "rootfs/inputs/anchors.h"

#include "rootfs/image/unshared.h"
#include "rootfs/inputs/checkout.h"
#include "rootfs/inputs/git.h"
#include "util/text.h"

#define ROUND_DEPTH 2048 /* in commits */
#define GROUPS_MAX 4
#define GROUP_RATIO 2
/* A smaller group, or repo with all its history, is cheaper to copy for each commit than to give
 * layers of its own. Each of those has a copy of git's index, and costs every start a mount. */
#define SHARED_SIZE_MIN MIB

#define NEW_SUBMODULE ":000000 160000"

/* What a commit changes of its first parent. The size is that of its new files and trees. */
typedef struct {
    uint64_t size;
    bool needs_new_checkout;
} Change;

/* For each commit that has been weighed. Its id settles that, so all repos can share them. */
static Map changes;

typedef struct {
    const char *end; /* its last commit */
    uint64_t size;
} Group;

typedef struct {
    const char *start; /* the commit before the first group */
    Group *items;
    size_t count;
    uint64_t size; /* of all changes, with those of `start` */
} Groups;

static void groups_free(Groups *groups) {
    free(groups->items);
}

static void merge_groups(Groups *groups) {
    for (; groups->count > 1; groups->count--) {
        const Group *last = &groups->items[groups->count - 1];
        Group *before = &groups->items[groups->count - 2];
        if (last->size * GROUP_RATIO < before->size)
            return;
        *before = (Group){last->end, before->size + last->size};
    }
}

/* Attributes change how git writes files that are otherwise the same, and a submodule may take the
 * place of a folder. After either, all files are checked out anew. */
static bool needs_new_checkout(const char *change) {
    return strstr(change, ".gitattributes") || starts_with(change, NEW_SUBMODULE);
}

/* Each line of the log is "commit ID TREE", or a change: ":MODE MODE ID ID KIND\tPATH". It asks git
 * for the sizes, and gets a line "SIZE WHAT" for each, where WHAT is the commit's id, "part" or
 * "anew".
 */
static bool ask_for_sizes(const char *folder, const Buffer *commits, Buffer *sizes, Error *error) {
    AUTO_BUFFER log = {};
    AUTO_BUFFER questions = {};
    char commit[65] = "", id[65], mode[7];
    if (!git_run(GIT_PLAIN, folder,
                 ARGV("log", "--no-walk", "--stdin", "--diff-merges=first-parent", "--raw", "-t",
                      "--no-abbrev", "--no-renames", "--ignore-submodules=none",
                      "--format=commit %H %T"),
                 commits, &log, error))
        return false;
    for (char *rest = log.data, *line; (line = strsep(&rest, "\n"));) {
        if (sscanf(line, "commit %64s %64s", commit, id) == 2)
            buffer_printf(&questions, "%s %s\n%s part\n", commit, commit, id);
        else if (needs_new_checkout(line))
            buffer_printf(&questions, "%s anew\n", commit);
        else if (sscanf(line, ":%*s %6s %*s %64s", mode, id) == 2 &&
                 is_one_of(mode, ARGV("040000", "100644", "100755")))
            buffer_printf(&questions, "%s part\n", id);
    }
    return git_run(GIT_PLAIN, folder,
                   ARGV("cat-file", "--buffer", "--batch-check=%(objectsize) %(rest)"), &questions,
                   sizes, error);
}

/* Adds those of the commits to `changes` that it lacks. */
static bool weigh_changes(const char *folder, const Strings *commits, Error *error) {
    AUTO_BUFFER unknown = {};
    AUTO_BUFFER sizes = {};
    for (size_t i = 0; i < commits->count; i++)
        if (!map_lookup(&changes, commits->items[i], strlen(commits->items[i])))
            buffer_printf(&unknown, "%s\n", commits->items[i]);
    if (unknown.length && !ask_for_sizes(folder, &unknown, &sizes, error))
        return false;
    if (strstr(buffer_text(&sizes), " missing"))
        return fail(error, "it lacks an object of its history");
    Change *change = nullptr;
    for (char *rest = sizes.data, *what; (what = strsep(&rest, "\n"));) {
        uint64_t size = strtoull(strsep(&what, " "), nullptr, 10) + DISK_BLOCK;
        if (!change || !is_one_of(what, ARGV("part", "anew")))
            change = map_put(&changes, what, strlen(what), &(Change){}, sizeof(Change));
        change->size += size;
        change->needs_new_checkout |= same_text(what, "anew");
    }
    return true;
}

/* The first of the commits is before any group. */
static bool group_changes(const Strings *commits, Groups *groups, Error *error) {
    for (size_t i = 0; i < commits->count; i++) {
        const char *commit = commits->items[i];
        const Change *change = map_lookup(&changes, commit, strlen(commit));
        if (!change)
            return fail(error, "git does not show the commit %.12s", commit);
        groups->size += change->size;
        if (i == 0 || change->needs_new_checkout) {
            groups->start = commit;
            groups->count = 0;
        } else {
            *APPEND(groups->items, groups->count) = (Group){commit, change->size};
            merge_groups(groups);
        }
    }
    return true;
}

/* `line` has the commits from the newest to the root, each on a line of the same length. */
static char *commit_at_depth(const Buffer *line, size_t depth) {
    size_t length = strcspn(line->data, "\n");
    return format_text("%.*s", (int)length,
                       line->data + line->length - length - depth * (length + 1));
}

/* One for each bit of `depth`, highest first: for 26,624 they are 16,384, 24,576 and 26,624. */
static void add_round_anchors(const Buffer *line, size_t depth, Strings *anchors) {
    size_t rounder = depth & (depth - 1);
    if (rounder)
        add_round_anchors(line, rounder, anchors);
    strings_take(anchors, commit_at_depth(line, depth));
}

bool anchors_choose(Store *store, const RepoPin *pin, Anchors *anchors, Error *error) {
    AUTO_STAGING reader = {};
    AUTO_BUFFER line = {};
    if (!checkout_start_reader(store, pin, &reader, error) ||
        !git_plain(reader.path, ARGV("rev-list", "--first-parent", pin->commit), &line, error))
        return false;
    size_t depth = line.length / (strlen(pin->commit) + 1), since = depth % ROUND_DEPTH;
    AUTO_STRINGS recent = {};
    AUTO(groups_free) Groups groups = {};
    for (size_t i = depth - since; i <= depth; i++)
        strings_take(&recent, commit_at_depth(&line, i));
    if (!weigh_changes(reader.path, &recent, error) || !group_changes(&recent, &groups, error))
        return false;
    if (depth == since && groups.size < SHARED_SIZE_MIN)
        return true;
    add_round_anchors(&line, depth - since, &anchors->of_history);
    anchors->far_count = depth > since ? anchors->of_history.count : 0;
    strings_add(&anchors->of_files, groups.start);
    for (size_t i = 0; i < smaller(groups.count, GROUPS_MAX); i++)
        if (groups.items[i].size >= SHARED_SIZE_MIN)
            strings_add(&anchors->of_files, groups.items[i].end);
    strings_add_all(&anchors->of_history, &anchors->of_files);
    return true;
}

void anchors_free(Anchors *anchors) {
    strings_free(&anchors->of_history);
    strings_free(&anchors->of_files);
}
