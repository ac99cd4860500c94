#include "run/trial.h"
#include "util/blocking.h"
#include "util/files.h"

#define IN_MEMORY_MAX (256 * KIB)

typedef struct {
    ExactChanges *changes;
    const char *folder; /* for the file */
} Collecting;

static bool move_to_file(void *context, Error *error) {
    const Collecting *collecting = context;
    ExactChanges *changes = collecting->changes;
    if (!changes->file)
        changes->file = fdopen(open(collecting->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), "r");
    if (!changes->file ||
        !write_all(fileno(changes->file), changes->memory.data, changes->memory.length))
        return fail_code(error, ERROR_MACHINE, "can't write to %s: %s", collecting->folder,
                         strerror(errno));
    buffer_resize(&changes->memory, 0);
    return true;
}

static bool keep_piece(void *context, const char *data, size_t length, Error *error) {
    ExactChanges *changes = ((Collecting *)context)->changes;
    buffer_add(&changes->memory, data, length);
    changes->length += length;
    return changes->memory.length < IN_MEMORY_MAX || blocking_run(move_to_file, context, error);
}

/* `*opened` is for the caller to close. */
static FILE *start_reading(const ExactChanges *changes, FILE **opened) {
    if (!changes->file)
        return *opened = fmemopen(changes->memory.data, changes->memory.length, "r");
    rewind(changes->file);
    return changes->file;
}

/* What stood at a path comes before what stands there now, though not always right before. */
static bool list_changes(void *context, Error *error) {
    ExactChanges *changes = context;
    AUTO_FCLOSE FILE *opened = nullptr;
    FILE *stream = start_reading(changes, &opened);
    AUTO(map_free) Map olds = {};
    Entry entry;
    int state;
    while ((state = tree_read_entry(stream, &entry, error)) > 0) {
        uint64_t data = (uint64_t)ftello(stream);
        const ExactChange *old = map_lookup(&olds, entry.path, strlen(entry.path));
        ExactChange change = old ? *old : (ExactChange){};
        if (entry_is_old(&entry)) {
            change =
                (ExactChange){.old_kind = entry.kind, .old_size = entry.size, .old_data = data};
            map_put(&olds, entry.path, strlen(entry.path), &change, sizeof change);
        } else {
            change.path = copy_text(entry.path);
            change.kind = entry.kind;
            change.mode = entry.mode;
            change.size = entry.size;
            change.data = data;
            *APPEND(changes->items, changes->count) = change;
        }
        if (!tree_copy_data(stream, entry.size, nullptr, error))
            return false;
    }
    return state == 0;
}

static bool collect(Trial *trial, ExactChanges *changes, bool outside, Error *error) {
    Collecting collecting = {changes, trial->run->plan->store.path};
    if (!sandbox_diff(trial->sandbox, outside, trial->limits.of[DISK], keep_piece, &collecting,
                      error))
        return false;
    if (!changes->file)
        return !changes->length || list_changes(changes, error);
    return blocking_run(move_to_file, &collecting, error) &&
           blocking_run(list_changes, changes, error);
}

bool changes_collect(Trial *trial, Error *error) {
    bool has_outside = trial->verifier && trial->layout->workspace[1];
    if (!collect(trial, &trial->changes, false, error) ||
        (has_outside && !collect(trial, &trial->outside, true, error)))
        return fail_within(error, "can't collect the changes");
    return trial->control || changes_record(trial, error);
}

bool changes_recall(Trial *trial, Error *error) {
    if (!(trial->changes.file = files_open_to_read(trial, FILE_CHANGES)))
        return json_number(trial->row, "changed_files", 0) == 0 ||
               fail(error, "the trial's changes are missing");
    return blocking_run(list_changes, &trial->changes, error) ||
           fail_within(error, "the trial's changes");
}

typedef struct {
    const ExactChanges *changes;
    const bool *chosen; /* from the next change on */
} Sending;

static bool is_chosen(const Entry *entry, void *context) {
    Sending *sending = context;
    return !entry_is_old(entry) && *sending->chosen++ && entry->kind != ENTRY_OMITTED;
}

static bool send_changes(FILE *stream, void *context, Error *error) {
    AUTO_FCLOSE FILE *opened = nullptr;
    return tree_copy(start_reading(((Sending *)context)->changes, &opened), stream, is_chosen,
                     context, error);
}

static bool apply(Trial *trial, const char *folder, const ExactChanges *changes, const bool *chosen,
                  Error *error) {
    return !chosen || !changes->count ||
           sandbox_extract(trial->sandbox, folder, false, send_changes, &(Sending){changes, chosen},
                           error) ||
           fail_within(error, "can't apply the changes");
}

bool changes_apply(Trial *trial, const Selection *selection, Error *error) {
    const Trial *owner = selection->owner;
    return apply(trial, trial->layout->workspace, &owner->changes, selection->workspace, error) &&
           apply(trial, "/", &owner->outside, selection->outside, error);
}

typedef struct {
    int fd;
    char *data;
    uint64_t start, length;
} Reading;

static bool read_part(void *context, Error *error) {
    const Reading *reading = context;
    return pread(reading->fd, reading->data, reading->length, (off_t)reading->start) ==
               (ssize_t)reading->length ||
           fail_code(error, ERROR_MACHINE, "can't read the changes back: %s", strerror(errno));
}

bool changes_read_part(const ExactChanges *changes, uint64_t start, uint64_t length, Buffer *out,
                       Error *error) {
    if (!changes->file) {
        buffer_add(out, changes->memory.data + start, length);
        return true;
    }
    Reading reading = {fileno(changes->file), buffer_reserve(out, length), start, length};
    bool read = blocking_run(read_part, &reading, error);
    buffer_resize(out, out->length + (read ? length : 0));
    return read;
}

void changes_discard(ExactChanges *changes) {
    for (size_t i = 0; i < changes->count; i++)
        free(changes->items[i].path);
    free(changes->items);
    buffer_free(&changes->memory);
    close_file(&changes->file);
    *changes = (ExactChanges){};
}
