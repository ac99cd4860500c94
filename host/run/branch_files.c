/* Whether a branch's workspace is as the original's was at the step.
 *
 * The original's record has its files only as they were at its end, each with its time. Those that
 * were last written before the step were the same then, and so can be compared. */
#include "run/trial.h"
#include "util/blocking.h"
#include "util/digest.h"
#include "util/redact.h"

#include <endian.h>
#include <inttypes.h>
#include <time.h>

/* Larger files are compared by their size. */
#define COMPARED_SIZE_MAX (64 * MIB)
/* How many comparisons may fail in the search for files that have changed their names. */
#define MISSES_MAX 100000

static const char *const PACKED_ENDINGS[] = {".gz", ".bz2", ".xz", ".zst", ".lz4"};

/* The branch's files of one size. */
typedef struct {
    const ExactChange **files;
    size_t count;
    size_t next; /* after the last match, since files that moved together keep their order */
    bool digested;
} SameSize;

typedef struct {
    ExactChanges original, now;
    uint64_t began, step; /* of the original, in nanoseconds since 1970 */
    const Strings *redactions;
    Differences *found;

    Map paths;    /* from each of the branch's paths to its place in `now` */
    Map sizes;    /* to a SameSize */
    Map digests;  /* its keys are those of the files of each size that is `digested` */
    Map empty;    /* its keys are the time and name of the empty files that both have */
    size_t spare; /* how many empty files only the branch has, and none has yet been taken for */
    size_t misses;
} Comparison;

static uint32_t number_at(const Buffer *bytes, size_t place) {
    uint32_t number;
    memcpy(&number, bytes->data + place, sizeof number);
    return le32toh(number);
}

/* Compiled and packed files hold the time of their source, as a count of seconds. Such a count must
 * lie within the original trial in one file, and since then in the other. */
static bool differ_only_in_times(const Comparison *comparison, const Buffer *a, const Buffer *b) {
    uint64_t first = comparison->began / 1000000000, last = comparison->step / 1000000000;
    for (size_t i = 0; i < a->length && a->length == b->length; i++) {
        bool is_time = a->data[i] == b->data[i];
        for (size_t at = less_by(i, 3); !is_time && at <= i && at + 4 <= a->length; at++)
            is_time = number_at(a, at) >= first && number_at(a, at) <= last &&
                      number_at(b, at) >= first && number_at(b, at) <= time(nullptr) + 1;
        if (!is_time)
            return false;
    }
    return a->length == b->length;
}

static bool is_text(const Buffer *bytes) {
    return strlen(buffer_text(bytes)) == bytes->length;
}

static bool are_alike(const Comparison *comparison, const ExactChange *original,
                      const ExactChange *now, Differences *found) {
    AUTO_BUFFER a = {};
    AUTO_BUFFER b = {};
    /* A change of mode leaves a file's time as it was, so it may have come after the step. */
    if (original->kind != now->kind)
        return false;
    if (original->origin || now->origin)
        return original->origin && now->origin && same_text(original->origin, now->origin);
    if (larger(original->size, now->size) > COMPARED_SIZE_MAX)
        return original->size == now->size;
    if (!changes_read_part(&comparison->original, original->data, original->size, &a, IGNORED) ||
        !changes_read_part(&comparison->now, now->data, now->size, &b, IGNORED))
        return false;
    redact_bytes(comparison->redactions, b.data, b.length);
    return is_text(&a) && is_text(&b)
               ? texts_are_alike(buffer_text(&a), buffer_text(&b), false, found)
               : differ_only_in_times(comparison, &a, &b);
}

static const ExactChange *find_now(const Comparison *comparison, const char *path, size_t length) {
    const size_t *place = map_lookup(&comparison->paths, path, length);
    return place ? &comparison->now.items[*place] : nullptr;
}

static bool is_packed_or_unpacked(const Comparison *comparison, const char *path) {
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; i < LENGTH(PACKED_ENDINGS); i++) {
        AUTO_FREE char *packed = format_text("%s%s", path, PACKED_ENDINGS[i]);
        if (find_now(comparison, packed, strlen(packed)) ||
            (ending && same_text(ending, PACKED_ENDINGS[i]) &&
             find_now(comparison, path, (size_t)(ending - path))))
            return true;
    }
    return false;
}

/* Of its kind and its contents, as the record has them. */
static bool digest_file(const Comparison *comparison, const ExactChanges *changes,
                        const ExactChange *file, Digest *digest) {
    AUTO_BUFFER contents = {};
    if (file->size > COMPARED_SIZE_MAX ||
        !changes_read_part(changes, file->data, file->size, &contents, IGNORED))
        return false;
    if (changes == &comparison->now)
        redact_bytes(comparison->redactions, contents.data, contents.length);
    buffer_add_char(&contents, (char)file->kind);
    *digest = digest_of(contents.data, contents.length);
    return true;
}

/* Looks for the very same contents, and then for those that differ only as two runs' do. */
static bool has_same_contents(Comparison *comparison, const ExactChange *original) {
    SameSize *group = map_lookup(&comparison->sizes, &original->size, sizeof original->size);
    Digest digest;
    if (!group)
        return false;
    for (size_t i = 0; !group->digested && i < group->count; i++)
        if (digest_file(comparison, &comparison->now, group->files[i], &digest))
            map_add(&comparison->digests, &digest, sizeof digest);
    group->digested = true;
    if (digest_file(comparison, &comparison->original, original, &digest) &&
        map_find(&comparison->digests, &digest, sizeof digest) != MAP_ABSENT)
        return true;
    for (size_t i = 0; i < group->count && comparison->misses < MISSES_MAX; i++) {
        AUTO(differences_free) Differences unused = {};
        if (are_alike(comparison, original, group->files[group->next++ % group->count], &unused))
            return true;
        comparison->misses++;
    }
    return false;
}

static char *time_and_name(const ExactChange *file) {
    return format_text("%" PRIu64 " %s", file->time, path_name(file->path));
}

/* All empty files have the same contents. So one must be a copy, with the time and name of one that
 * is in its place, or else take a file that only the branch has. */
static bool has_other_empty(Comparison *comparison, const ExactChange *original) {
    AUTO_FREE char *key = time_and_name(original);
    if (map_find(&comparison->empty, key, strlen(key)) != MAP_ABSENT)
        return true;
    if (!comparison->spare)
        return false;
    comparison->spare--;
    return true;
}

/* A file keeps its time when it is moved, packed or unpacked, so the original may have done that
 * after the step. */
static bool has_other_name(Comparison *comparison, const ExactChange *original, bool exists) {
    return (!exists && is_packed_or_unpacked(comparison, original->path)) ||
           (original->size ? has_same_contents : has_other_empty)(comparison, original);
}

static bool is_empty_file(const ExactChange *change) {
    return change && change->kind == ENTRY_FILE && !change->size && !change->origin;
}

static void index_files(Comparison *comparison) {
    for (size_t i = 0; i < comparison->now.count; i++) {
        const ExactChange *now = &comparison->now.items[i];
        redact_bytes(comparison->redactions, now->path, strlen(now->path));
        map_put(&comparison->paths, now->path, strlen(now->path), &i, sizeof i);
        comparison->spare += is_empty_file(now);
        SameSize *group = map_lookup(&comparison->sizes, &now->size, sizeof now->size);
        if (!group)
            group = map_put(&comparison->sizes, &now->size, sizeof now->size, &(SameSize){},
                            sizeof *group);
        *APPEND(group->files, group->count) = now;
    }
    for (size_t i = 0; i < comparison->original.count; i++) {
        const ExactChange *original = &comparison->original.items[i];
        if (original->kind != ENTRY_FILE ||
            !is_empty_file(find_now(comparison, original->path, strlen(original->path))))
            continue;
        AUTO_FREE char *key = time_and_name(original);
        map_add(&comparison->empty, key, strlen(key));
        comparison->spare = less_by(comparison->spare, 1);
    }
}

/* What git ignores is made by tools, which put paths and times in it. */
static bool is_compared(const Comparison *comparison, const ExactChange *change) {
    return (change->kind == ENTRY_FILE || change->kind == ENTRY_LINK) && !change->ignored &&
           !change->origin && change->time >= comparison->began && change->time < comparison->step;
}

static bool compare(void *context, Error *error) {
    Comparison *comparison = context;
    if (!changes_list(&comparison->original, error))
        return fail_within(error, "the original's changes");
    index_files(comparison);
    for (size_t i = 0; i < comparison->original.count; i++) {
        const ExactChange *original = &comparison->original.items[i];
        const ExactChange *now = find_now(comparison, original->path, strlen(original->path));
        AUTO(differences_free) Differences own = {};
        if (!is_compared(comparison, original))
            continue;
        if (now && are_alike(comparison, original, now, &own)) {
            strings_add_all(&comparison->found->ids, &own.ids);
        } else if (!has_other_name(comparison, original, now)) {
            if (comparison->misses == MISSES_MAX)
                snprintf(own.how, sizeof own.how, "too many others of its size to compare");
            snprintf(comparison->found->how, sizeof comparison->found->how,
                     "the file %.100s %s%.280s", original->path,
                     *own.how ? "has "
                     : now    ? "differs"
                              : "was not written",
                     own.how);
            return false;
        }
    }
    return true;
}

static void comparison_free(Comparison *comparison) {
    changes_discard(&comparison->original);
    changes_discard(&comparison->now);
    for (size_t i = 0; i < comparison->sizes.count; i++)
        free(((SameSize *)comparison->sizes.entries[i].value)->files);
    map_free(&comparison->sizes);
    map_free(&comparison->paths);
    map_free(&comparison->digests);
    map_free(&comparison->empty);
}

/* The agent's command is running, so this takes a channel. */
static bool collect_now(Trial *trial, ExactChanges *changes, Error *error) {
    AUTO_SANDBOX *channel = sandbox_open_channel(trial->sandbox, error);
    return (channel && changes_collect_from(trial, channel, changes, false, error)) ||
           fail_within(error, "can't compare the files with the original's");
}

bool branch_compare_files(Trial *trial, Differences *found, Error *error) {
    AUTO_FREE char *path = branch_origin_path(trial, "changes");
    AUTO(comparison_free)
    Comparison comparison = {.began = json_count(branch_of(trial), "clock") * 1000,
                             .step = json_count(trial->branch.point, "clock") * 1000,
                             .redactions = &trial->run->redactions,
                             .found = found};
    if (!(comparison.original.file = fopen(path, "re")))
        return !map_get(&trial->run->plan->pins, ORIGIN_PIN "changes") ||
               fail_errno(error, "can't read the original's changes");
    return collect_now(trial, &comparison.now, error) && blocking_run(compare, &comparison, error);
}
