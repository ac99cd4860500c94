/* Finds renamed files among a trial's changes: first those with equal contents, then similar ones.
 */
#include "results/diff/changes.h"

#include "util/digest.h"

#define SIMILARITY_MIN 50
/* Files with the same contents are always joined. The search for edited ones reads this much. */
#define SEARCH_BYTES_MAX (64 << 20)
#define PAIR_COST 256 /* bytes charged for each comparison, so that tiny files are bounded too */

static bool is_deleted(const Change *change) {
    return !change->left_out && !change->now.mode && change->old.mode &&
           change->old.contents.length;
}

static bool is_added(const Change *change) {
    return !change->left_out && !change->old.mode && change->now.contents.length;
}

static void join(Change *deleted, Change *added, unsigned similarity) {
    added->old = deleted->old;
    added->similarity = similarity;
    deleted->old = (Version){.path = deleted->old.path};
}

static size_t number_contents(Map *numbers, const Version *version) {
    Digest digest = digest_of(version->contents.data, version->contents.length);
    digest.hex[0] = version->mode == MODE_LINK ? 'l' : 'f';
    return map_add(numbers, digest.hex, sizeof digest.hex);
}

/* Deleted files with the same contents form a linked list, and each added file with those contents
 * takes its head. `first` is indexed by the number of the contents, and `next` by the change. */
static void join_identical(Changes *changes) {
    AUTO_MAP numbers = {};
    AUTO_FREE Change **first = allocate(changes->count + 1, sizeof(Change *));
    AUTO_FREE Change **next = allocate(changes->count + 1, sizeof(Change *));
    for (size_t i = changes->count; i-- > 0;) {
        if (!is_deleted(&changes->items[i]))
            continue;
        size_t number = number_contents(&numbers, &changes->items[i].old);
        changes_note_read(changes, &changes->items[i]);
        next[i] = first[number];
        first[number] = &changes->items[i];
    }
    for (size_t i = 0; numbers.count && i < changes->count; i++) {
        if (!is_added(&changes->items[i]))
            continue;
        Change **deleted = &first[number_contents(&numbers, &changes->items[i].now)];
        changes_note_read(changes, &changes->items[i]);
        if (*deleted) {
            join(*deleted, &changes->items[i], 100);
            *deleted = next[*deleted - changes->items];
        }
    }
}

/* The share of the larger text that is in lines which both have. */
static unsigned similarity_of(Bytes old, Bytes now) {
    size_t larger = old.length > now.length ? old.length : now.length, shared = 0, count = 0;
    if (smaller(old.length, now.length) * 100 < larger * SIMILARITY_MIN)
        return 0;
    AUTO_MAP lines = {};
    AUTO_FREE size_t *unmatched = nullptr;
    while (old.length) {
        Bytes line = bytes_take_line(&old);
        size_t number = map_add(&lines, line.data, line.length);
        ++*(number < count ? &unmatched[number] : APPEND(unmatched, count));
    }
    while (now.length) {
        Bytes line = bytes_take_line(&now);
        size_t number = map_add(&lines, line.data, line.length);
        if (number < count && unmatched[number]) {
            unmatched[number]--;
            shared += line.length;
        }
    }
    return larger ? (unsigned)smaller(shared * 100 / larger, 99) : 0;
}

static void join_similar(Changes *changes) {
    AUTO_FREE Change **deleted = nullptr;
    size_t count = 0, spent = 0;
    for (size_t i = 0; i < changes->count; i++)
        if (is_deleted(&changes->items[i]) && changes->items[i].old.mode != MODE_LINK)
            *APPEND(deleted, count) = &changes->items[i];
    for (size_t i = 0; i < changes->count; i++) {
        Change *added = &changes->items[i];
        size_t best = count;
        unsigned best_similarity = SIMILARITY_MIN - 1;
        if (!is_added(added) || added->now.mode == MODE_LINK)
            continue;
        for (size_t j = 0; j < count && spent < SEARCH_BYTES_MAX; j++) {
            unsigned similarity = similarity_of(deleted[j]->old.contents, added->now.contents);
            changes_note_read(changes, deleted[j]);
            spent += PAIR_COST +
                     2 * smaller(deleted[j]->old.contents.length, added->now.contents.length);
            if (similarity > best_similarity)
                best = j, best_similarity = similarity;
        }
        if (best < count) {
            join(deleted[best], added, best_similarity);
            deleted[best] = deleted[--count];
        }
    }
}

void changes_find_renames(Changes *changes) {
    join_identical(changes);
    join_similar(changes);
    changes_sort(changes);
}
