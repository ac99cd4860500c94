#include "util/glob.h"

#include <fnmatch.h>
#include <limits.h>

static const char *next_name(const char *path) {
    path += strcspn(path, "/");
    return path + strspn(path, "/");
}

static bool name_matches(const char *pattern, const char *path) {
    char one_pattern[PATH_MAX], name[NAME_MAX + 1];
    size_t pattern_length = strcspn(pattern, "/"), length = strcspn(path, "/");
    if (pattern_length >= sizeof one_pattern || length >= sizeof name)
        return false;
    *(char *)mempcpy(one_pattern, pattern, pattern_length) = '\0';
    *(char *)mempcpy(name, path, length) = '\0';
    return fnmatch(one_pattern, name, 0) == 0;
}

bool glob_is_anchored(const char *pattern) {
    return *pattern == '/' || *next_name(pattern);
}

typedef enum { PATH_OR_ABOVE, PATH_ONLY, ANY_IN_FOLDER } Target;

/* After a mismatch it is enough to go back to the latest `**`,
 * which keeps the cost at pattern times path. */
static bool match(const char *pattern, const char *path, Target target) {
    const char *retry_pattern = glob_is_anchored(pattern) ? nullptr : pattern;
    const char *retry_path = path;
    pattern += strspn(pattern, "/");
    while (starts_with(pattern, "./"))
        pattern = next_name(pattern);
    while ((*pattern || (target == PATH_ONLY && *path)) &&
           !(target == ANY_IN_FOLDER && (retry_pattern || !*path))) {
        if (starts_with(pattern, "**") && strcspn(pattern, "/") == 2) {
            retry_pattern = pattern = next_name(pattern);
            retry_path = path;
        } else if (*path && name_matches(pattern, path)) {
            pattern = next_name(pattern);
            path = next_name(path);
        } else if (retry_pattern && *retry_path) {
            pattern = retry_pattern;
            path = retry_path = next_name(retry_path);
        } else {
            return false;
        }
    }
    return true;
}

bool glob_matches(const char *pattern, const char *path) {
    return match(pattern, path, PATH_OR_ABOVE);
}

bool glob_matches_exactly(const char *pattern, const char *path) {
    return match(pattern, path, PATH_ONLY);
}

bool glob_reaches_into(const char *pattern, const char *folder) {
    return match(pattern, folder, ANY_IN_FOLDER);
}

bool globs_match(const Strings *patterns, const char *path) {
    for (size_t i = 0; i < patterns->count; i++)
        if (glob_matches(patterns->items[i], path))
            return true;
    return false;
}

bool filter_keeps(const Filter *filter, const char *path) {
    return (!filter->include.count || globs_match(&filter->include, path)) &&
           !globs_match(&filter->exclude, path);
}

bool filter_is_empty(const Filter *filter) {
    return !filter->include.count && !filter->exclude.count;
}

void filter_free(Filter *filter) {
    strings_free(&filter->include);
    strings_free(&filter->exclude);
}
