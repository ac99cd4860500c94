#include "sandbox/init/git_ignore.h"

#include "units.h"
#include "util/files.h"
#include "util/glob.h"

#include <fnmatch.h>
#include <limits.h>

#define RULES_SIZE_MAX (256 * KIB)
#define INDEX_SIZE_MAX (64 * MIB)

enum { NOW, AT_START };

/* Like git, it follows no link. A file that is missing or too large reads as empty. */
static Buffer read_within(const GitFolder *folder, int when, const char *file, size_t size_max) {
    AUTO_FREE char *path = path_join(folder->name, file);
    AUTO_CLOSE int fd = open_beneath(folder->parents[when], path, O_RDONLY | O_NONBLOCK);
    Buffer text = {};
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (uint64_t)status.st_size <= size_max && !file_read_descriptor(fd, size_max, &text, IGNORED))
        buffer_free(&text);
    return text;
}

static bool has(const GitFolder *folder, int when, const char *file) {
    AUTO_FREE char *path = path_join(folder->name, file);
    return fstatat(folder->parents[when], path, &(struct stat){}, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The length without the spaces at its end, but for those that a backslash protects. */
static size_t trimmed_length(const char *line) {
    size_t length = 0;
    for (size_t i = 0; line[i]; i++) {
        bool escaped = line[i] == '\\' && line[i + 1];
        i += escaped;
        length = escaped || line[i] != ' ' ? i + 1 : length;
    }
    return length;
}

static void add_rule(GitFolder *folder, char *line) {
    size_t length = strlen(line);
    if (length && line[length - 1] == '\r')
        line[length - 1] = '\0';
    if (*line == '#')
        return;
    IgnoreRule rule = {.negated = *line == '!'};
    line += rule.negated;
    length = trimmed_length(line);
    rule.folders_only = length && line[length - 1] == '/';
    line[length -= rule.folders_only] = '\0';
    /* A last `**` stands for what is in a folder, and not for the folder too. */
    rule.pattern = strchr(line, '/') ? format_text("/%s%s", line + (*line == '/'),
                                                   same_text(path_name(line), "**") ? "/*" : "")
                                     : copy_text(line);
    /* To git these match nothing, while a glob would pass over the empty name or the dot. */
    if (!length || line[length - 1] == '/' || strstr(rule.pattern, "//") ||
        starts_with(rule.pattern, "/./"))
        free(rule.pattern);
    else
        *APPEND(folder->rules, folder->rule_count) = rule;
}

static void add_rules(GitFolder *folder, int when, const char *file) {
    AUTO_BUFFER text = read_within(folder, when, file, RULES_SIZE_MAX);
    char *rest = starts_with(buffer_text(&text), "\xef\xbb\xbf") ? text.data + 3 : text.data;
    while (rest)
        add_rule(folder, strsep(&rest, "\n"));
}

static bool is_matched(const GitFolder *folder, const char *path, bool is_folder) {
    const char *name = path_name(path);
    if (folder->ignored || same_text(name, ".git"))
        return true;
    for (; folder; folder = folder->above) {
        for (size_t i = folder->rule_count; i--;) {
            const IgnoreRule *rule = &folder->rules[i];
            if ((is_folder || !rule->folders_only) &&
                (*rule->pattern == '/'
                     ? glob_matches_exactly(rule->pattern, path + folder->path_length)
                     : fnmatch(rule->pattern, name, 0) == 0))
                return !rule->negated;
        }
    }
    return false;
}

/* A repo within another has its own rules. But one that the agent has put into an ignored folder,
 * as package managers do, is ignored with that. A deleted folder keeps the rules that it had. */
void git_folder_enter(GitFolder *folder, GitFolder *above, const int parents[2], const char *name,
                      const char *path) {
    *folder = (GitFolder){.path_length = strlen(path) + (*path != '\0'),
                          .ignored = above && is_matched(above, path, true),
                          .parents = {parents[NOW], parents[AT_START]},
                          .name = name};
    int when = parents[NOW] < 0 ? AT_START : NOW;
    bool is_top = !above || has(folder, folder->ignored ? AT_START : when, ".git");
    folder->above = is_top ? nullptr : above;
    folder->top = is_top ? folder : above->top;
    folder->ignored &= !is_top;
    if (is_top)
        add_rules(folder, when, ".git/info/exclude");
    if (!folder->ignored)
        add_rules(folder, when, ".gitignore");
}

void git_folder_leave(GitFolder *folder) {
    for (size_t i = 0; i < folder->rule_count; i++)
        free(folder->rules[i].pattern);
    free(folder->rules);
    map_free(&folder->indexes[NOW].paths);
    map_free(&folder->indexes[AT_START].paths);
}

static size_t big_endian(const uint8_t *bytes, size_t count) {
    size_t number = 0;
    while (count--)
        number = number << 8 | *bytes++;
    return number;
}

/* See gitformat-index(5). It does not say how long its hashes are, but the wrong length fails. */
static bool parse_index(const Buffer *file, size_t hash_size, Map *paths) {
    const uint8_t *data = (const uint8_t *)file->data;
    if (file->length < 12 || !starts_with(file->data, "DIRC"))
        return false;
    bool compressed = big_endian(data + 4, 4) == 4;
    AUTO_BUFFER path = {};
    for (size_t left = big_endian(data + 8, 4), at = 12; left; left--) {
        size_t start = at, dropped = path.length;
        at += 40 + hash_size + 2;
        if (at + 16 > file->length)
            return false;
        size_t flags = big_endian(data + at - 2, 2);
        at += flags & 0x4000 ? 2 : 0;
        if (compressed) {
            for (dropped = data[at] & 127; data[at++] & 128 && dropped < PATH_MAX;)
                dropped = (dropped + 1) << 7 | (data[at] & 127);
        }
        size_t length = strlen(file->data + at);
        if (dropped > path.length)
            return false;
        buffer_resize(&path, path.length - dropped);
        buffer_add(&path, data + at, length);
        if (!path.length || path.length != (flags & 0xfff))
            return false;
        map_add(paths, path.data, path.length);
        at = compressed ? at + length + 1 : start + ((at + length - start + 8) & ~7UL);
    }
    return true;
}

static const Map *tracked_paths(GitFolder *top, int when) {
    GitIndex *index = &top->indexes[when];
    if (index->was_read)
        return &index->paths;
    index->was_read = true;
    AUTO_BUFFER file = read_within(top, when, ".git/index", INDEX_SIZE_MAX);
    for (size_t hash_size = 20; hash_size <= 32 && !parse_index(&file, hash_size, &index->paths);
         hash_size += 12)
        map_free(&index->paths);
    return &index->paths;
}

static bool is_tracked(GitFolder *top, int when, const char *path) {
    path += top->path_length;
    return map_find(tracked_paths(top, when), path, strlen(path)) != MAP_ABSENT;
}

bool git_ignores(GitFolder *folder, const char *path, bool is_folder, bool existed) {
    bool matched = is_matched(folder, path, is_folder);
    if (!matched || is_folder || path_within(path + folder->top->path_length, ".git"))
        return matched;
    if (existed &&
        (!tracked_paths(folder->top, AT_START)->count || is_tracked(folder->top, AT_START, path)))
        return false;
    return !is_tracked(folder->top, NOW, path);
}
