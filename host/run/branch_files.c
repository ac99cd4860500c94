/* Whether a branch's workspace is as the original's was at the step.
 *
 * The original's record has its files only as they were at its end, each with its time. Those that
 * were last written before the step were the same then, and so can be compared. */
#include "run/trial.h"
#include "util/blocking.h"
#include "util/redact.h"

#include <endian.h>
#include <time.h>

/* Larger files are compared by their size. */
#define COMPARED_SIZE_MAX (64 * MIB)

typedef struct {
    ExactChanges original, now;
    uint64_t began, step; /* of the original, in nanoseconds since 1970 */
    const Strings *redactions;
    Differences *found;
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

static bool is_packed_from(const char *packed, const char *path) {
    return starts_with(packed, path) &&
           is_one_of(packed + strlen(path), ARGV(".gz", ".bz2", ".xz", ".zst", ".lz4"));
}

/* A file keeps its time when it is moved, packed or unpacked, so the original may have done that
 * after the step. */
static bool has_other_name(const Comparison *comparison, const ExactChange *original, bool exists) {
    for (size_t i = 0; i < comparison->now.count; i++) {
        AUTO(differences_free) Differences unused = {};
        const ExactChange *now = &comparison->now.items[i];
        if ((!exists && (is_packed_from(original->path, now->path) ||
                         is_packed_from(now->path, original->path))) ||
            (now->size == original->size && are_alike(comparison, original, now, &unused)))
            return true;
    }
    return false;
}

/* What git ignores is made by tools, which put paths and times in it. */
static bool is_compared(const Comparison *comparison, const ExactChange *change) {
    return (change->kind == ENTRY_FILE || change->kind == ENTRY_LINK) && !change->ignored &&
           !change->origin && change->time >= comparison->began && change->time < comparison->step;
}

static bool compare(void *context, Error *error) {
    Comparison *comparison = context;
    AUTO_MAP places = {};
    if (!changes_list(&comparison->original, error))
        return fail_within(error, "the original's changes");
    for (size_t i = 0; i < comparison->now.count; i++) {
        char *path = comparison->now.items[i].path;
        redact_bytes(comparison->redactions, path, strlen(path));
        map_put(&places, path, strlen(path), &i, sizeof i);
    }
    for (size_t i = 0; i < comparison->original.count; i++) {
        const ExactChange *original = &comparison->original.items[i];
        const size_t *place = map_lookup(&places, original->path, strlen(original->path));
        AUTO(differences_free) Differences own = {};
        if (!is_compared(comparison, original))
            continue;
        if (place && are_alike(comparison, original, &comparison->now.items[*place], &own)) {
            strings_add_all(&comparison->found->ids, &own.ids);
        } else if (!has_other_name(comparison, original, place)) {
            snprintf(comparison->found->how, sizeof comparison->found->how,
                     "the file %.100s %s%.280s", original->path,
                     !place     ? "was not written"
                     : *own.how ? "has "
                                : "differs",
                     own.how);
            return false;
        }
    }
    return true;
}

static void comparison_free(Comparison *comparison) {
    changes_discard(&comparison->original);
    changes_discard(&comparison->now);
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
