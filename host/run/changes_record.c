/* The record of a trial's changes: as many as its limit has room for, with secrets
 * masked. The row says whether that is all of them, and has a digest to show that it still is. */
#include "run/trial.h"
#include "util/redact.h"

#include <endian.h>

#define PIECE (256 * KIB)
/* Beyond the limit, for the names of what is left out. */
#define NAMES_ROOM MIB
#define HEADER_SIZE 24
/* Outside the workspace, most of what is large is a download or a cache. */
#define OUTSIDE_SHARE 8

typedef enum { DROPPED, NAMED, KEPT } Fate;

typedef struct {
    const ExactChanges *changes;
    const Strings *redactions;
    uint64_t room;
    FILE *out;
    Hasher hasher;
    bool keeps_old; /* contents, which only a diff and a control need */
    bool is_cut, is_masked;
} Recording;

/* Edits to files that were there come first, then new source, then what git ignores. */
static int rank_of(const ExactChange *change) {
    return change->ignored ? 2 : !change->old_kind && change->kind != ENTRY_DELETED;
}

static int compare_ranks(const void *left, const void *right) {
    const ExactChange *a = *(const ExactChange *const *)left,
                      *b = *(const ExactChange *const *)right;
    return rank_of(a) != rank_of(b) ? rank_of(a) - rank_of(b)
           : a->size != b->size     ? (a->size > b->size) - (a->size < b->size)
                                    : (a > b) - (a < b);
}

static bool spend(uint64_t *room, uint64_t size) {
    bool fits = size <= *room;
    *room -= fits ? size : 0;
    return fits;
}

static uint64_t name_size(const ExactChange *change) {
    return (HEADER_SIZE + strlen(change->path)) * (change->old_kind ? 2 : 1) +
           (change->origin ? strlen(change->origin) : 0);
}

/* Within a rank the smallest are kept. A file's hard links pay for its data only once. */
static Fate *choose(Recording *recording) {
    const ExactChanges *changes = recording->changes;
    Fate *fates = allocate(changes->count + 1, sizeof *fates);
    AUTO_FREE const ExactChange **order = allocate(changes->count + 1, sizeof *order);
    AUTO_FREE bool *paid = allocate(changes->count + 1, sizeof *paid);
    uint64_t names_room = NAMES_ROOM;
    for (size_t i = 0; i < changes->count; i++)
        order[i] = &changes->items[i];
    qsort(order, changes->count, sizeof *order, compare_ranks);
    for (size_t i = 0; i < changes->count; i++) {
        const ExactChange *change = order[i];
        if (change->of_start)
            continue;
        size_t first = change->first_name;
        uint64_t size = paid[first] ? strlen(changes->items[first].path) : change->size;
        bool kept =
            change->kind != ENTRY_OMITTED && spend(&recording->room, name_size(change) + size);
        bool named = kept || spend(&names_room, name_size(change)) ||
                     spend(&recording->room, name_size(change));
        fates[change - changes->items] = kept ? KEPT : named ? NAMED : DROPPED;
        paid[first] |= kept;
        recording->is_cut |= !kept;
    }
    return fates;
}

static void mask(Recording *recording, char *data, size_t length) {
    recording->is_masked |= redact_bytes(recording->redactions, data, length);
}

/* Only paths and contents are masked, as a secret may also match the numbers in a header. */
static void write_entry(Recording *recording, Entry *entry, const char *other) {
    AUTO_FREE char *masked = copy_text(other ? other : "");
    mask(recording, entry->path, strlen(entry->path));
    mask(recording, masked, strlen(masked));
    entry_write(recording->out, TREE_CHANGES, entry);
    fputs(masked, recording->out);
}

/* The first `plain` bytes are not contents. Each piece is masked with enough of those around it to
 * hold a secret that lies across its edge. */
static bool write_data(Recording *recording, uint64_t start, uint64_t size, uint64_t plain,
                       Error *error) {
    uint64_t margin = 0;
    for (size_t i = 0; i < recording->redactions->count; i++)
        margin += strlen(recording->redactions->items[i]);
    for (uint64_t done = 0, length; done < size; done += length) {
        bool is_plain = done < plain;
        length = smaller(PIECE, (is_plain ? plain : size) - done);
        uint64_t before = is_plain ? 0 : smaller(margin, done - plain);
        uint64_t after = is_plain ? 0 : smaller(margin, size - done - length);
        AUTO_BUFFER piece = {};
        if (!changes_read_part(recording->changes, start + done - before, before + length + after,
                               &piece, error))
            return false;
        mask(recording, piece.data, is_plain ? 0 : piece.length);
        fwrite(piece.data + before, length, 1, recording->out);
    }
    return true;
}

static bool write_old(Recording *recording, const ExactChange *change, bool kept, Error *error) {
    Entry entry;
    entry_describe(&entry, kept ? change->old_kind : ENTRY_OLD_OMITTED, change->path,
                   &(struct stat){.st_mode = change->old_mode, .st_size = (off_t)change->old_size});
    entry.time = change->old_time;
    entry.ignored = change->ignored;
    write_entry(recording, &entry, nullptr);
    return write_data(recording, change->old_data, entry.size, 0, error);
}

static bool write_new(Recording *recording, const ExactChange *change, const char **passed,
                      Error *error) {
    Entry entry;
    const char *other = changes_describe(change, passed, &entry);
    uint64_t plain = 0;
    write_entry(recording, &entry, other);
    if (entry.kind == ENTRY_SPARSE_FILE) {
        AUTO_BUFFER head = {};
        if (!changes_read_part(recording->changes, change->data, sizeof(SparseHead), &head, error))
            return false;
        plain = smaller(entry.size,
                        sizeof(SparseHead) +
                            le64toh(((SparseHead *)head.data)->extent_count) * sizeof(Extent));
    }
    return other || write_data(recording, change->data, entry.size, plain, error);
}

static bool write_entries(Recording *recording, Error *error) {
    const ExactChanges *changes = recording->changes;
    AUTO_FREE Fate *fates = choose(recording);
    AUTO_FREE const char **passed = allocate(changes->count + 1, sizeof *passed);
    for (size_t i = 0; i < changes->count; i++) {
        const ExactChange *change = &changes->items[i];
        ExactChange name = {
            .path = change->path, .stored_as = ENTRY_OMITTED, .ignored = change->ignored};
        if (fates[i] == DROPPED || (fates[i] == NAMED && change->kind == ENTRY_FOLDER))
            continue;
        if ((change->old_kind &&
             !write_old(recording, change, fates[i] == KEPT && recording->keeps_old, error)) ||
            !write_new(recording, fates[i] == KEPT ? change : &name, passed, error))
            return false;
    }
    for (size_t i = 0; i < changes->touched_count; i++) {
        bool kept = spend(&recording->room, name_size(&changes->touched[i]));
        recording->is_cut |= !kept;
        if (kept && !write_new(recording, &changes->touched[i], passed, error))
            return false;
    }
    return true;
}

typedef struct {
    Hasher *hasher;
    FILE *file; /* or else */
    Buffer *memory;
} Destination;

static ssize_t hash_and_write(void *context, const char *data, size_t length) {
    const Destination *to = context;
    hasher_add(to->hasher, data, length);
    if (to->file)
        fwrite(data, length, 1, to->file);
    else
        buffer_add(to->memory, data, length);
    return (ssize_t)length;
}

static bool write_record(Recording *recording, FILE *file, Buffer *memory, Error *error) {
    Destination to = {&recording->hasher, file, memory};
    AUTO_FCLOSE FILE *out = recording->out =
        fopencookie(&to, "w", (cookie_io_functions_t){.write = hash_and_write});
    return write_entries(recording, error);
}

static bool write_to_file(FILE *file, void *recording, Error *error) {
    return write_record(recording, file, nullptr, error);
}

Digest record_digest(Hasher *changes, Hasher *answer) {
    Hasher both = hasher_of(hasher_finish(changes).hex);
    hasher_add_text(&both, hasher_finish(answer).hex);
    return hasher_finish(&both);
}

/* Changes that are in memory need no thread, and are written with the trial's other files. */
static Recording record(Trial *trial, const ExactChanges *changes, TrialFile file) {
    bool is_outside = file == FILE_OUTSIDE;
    Recording recording = {changes, &trial->run->redactions,
                           trial_limit(trial, "changes") / (is_outside ? OUTSIDE_SHARE : 1),
                           .hasher = hasher_new(), .keeps_old = !is_outside};
    AUTO_BUFFER bytes = {};
    if (changes->file)
        files_fill(trial, file, write_to_file, &recording);
    else if (changes->length && write_record(&recording, nullptr, &bytes, IGNORED))
        files_add(trial, file, buffer_text(&bytes), bytes.length);
    return recording;
}

void changes_record_inputs(Trial *trial) {
    Recording recording = record(trial, &trial->inputs, FILE_INPUTS);
    json_set_text(trial->row, "inputs_digest", hasher_finish(&recording.hasher).hex);
    if (recording.is_masked)
        json_set(trial->row, "record_masked", cJSON_CreateTrue());
    if (recording.is_cut)
        row_note_limit(trial, "inputs");
}

static void record_outside(Trial *trial) {
    cJSON *noted = json_set(trial->row, "outside_record", cJSON_CreateObject());
    if (!trial->outside.length)
        return;
    Recording recording = record(trial, &trial->outside, FILE_OUTSIDE);
    json_set_text(noted, "digest", hasher_finish(&recording.hasher).hex);
    if (recording.is_masked)
        json_set(noted, "masked", cJSON_CreateTrue());
    if (recording.is_cut)
        json_set(noted, "cut", cJSON_CreateTrue());
}

void changes_record(Trial *trial) {
    if (trial->outside.was_collected)
        record_outside(trial);
    Recording recording = record(trial, &trial->changes, FILE_CHANGES);
    AUTO_BUFFER bytes = {};
    Hasher answer = hasher_new();
    buffer_add(&bytes, buffer_text(&trial->answer), trial->answer.length);
    mask(&recording, bytes.data, bytes.length);
    hasher_add(&answer, bytes.data, bytes.length);
    json_set_text(trial->row, "record_digest", record_digest(&recording.hasher, &answer).hex);
    json_set_number(trial->row, "changed_files", (double)changes_count_files(&trial->changes));
    if (recording.is_masked)
        json_set(trial->row, "record_masked", cJSON_CreateTrue());
    if (recording.is_cut)
        row_note_limit(trial, "changes");
}
