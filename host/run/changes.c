#include "run/trial.h"
#include "util/blocking.h"
#include "util/files.h"
#include "util/glob.h"

#define IN_MEMORY_MAX (256 * KIB)
#define PIECE (256 * KIB)
#define DISK_BLOCK 4096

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

static bool read_origin(FILE *stream, const Entry *entry, ExactChange *change, Error *error) {
    char origin[PATH_MAX];
    if (!tree_read_text(stream, entry->size, origin, sizeof origin, true, error))
        return false;
    change->origin = copy_text(origin);
    change->size = 0;
    return true;
}

/* `files` has the number of each file so far. */
static bool join_hard_link(const ExactChanges *changes, const Map *files, ExactChange *change) {
    AUTO_FREE char *target = change->origin;
    const size_t *number = map_lookup(files, target, strlen(target));
    change->origin = nullptr;
    if (!number)
        return false;
    const ExactChange *first = &changes->items[change->first_name = *number];
    change->stored_as = first->stored_as;
    change->size = first->size;
    change->data = first->data;
    return true;
}

static bool add_change(ExactChanges *changes, Map *files, const Entry *entry, ExactChange old,
                       FILE *stream, Error *error) {
    size_t number = changes->count;
    EntryKind kind = entry->kind;
    ExactChange *change = kind == ENTRY_TIME ? APPEND(changes->touched, changes->touched_count)
                                             : APPEND(changes->items, changes->count);
    *change = old;
    change->path = copy_text(entry->path);
    change->kind = kind == ENTRY_RENAMED_FOLDER                            ? ENTRY_FOLDER
                   : kind == ENTRY_SPARSE_FILE || entry_data_is_path(kind) ? ENTRY_FILE
                                                                           : kind;
    change->stored_as = kind;
    change->mode = entry->mode;
    change->ignored = entry->ignored;
    change->time = entry->time;
    change->size = entry->size;
    change->data = changes->length - entry->size;
    change->first_name = number;
    if (kind == ENTRY_FILE || kind == ENTRY_SPARSE_FILE)
        map_put(files, entry->path, strlen(entry->path), &number, sizeof number);
    if (!entry_data_is_path(kind))
        return tree_copy_data(stream, entry->size, nullptr, error);
    return read_origin(stream, entry, change, error) &&
           (kind != ENTRY_HARD_LINK || join_hard_link(changes, files, change) ||
            fail(error, "%s is a hard link to nothing", entry->path));
}

/* What stood at a path comes before what stands there now, though not always right before. */
bool changes_list(ExactChanges *changes, Error *error) {
    AUTO_FCLOSE FILE *opened =
        changes->file ? nullptr : fmemopen(changes->memory.data, changes->memory.length, "r");
    FILE *stream = opened ? opened : changes->file;
    AUTO_MAP olds = {};
    AUTO_MAP files = {};
    Entry entry;
    int state;
    rewind(stream);
    for (changes->length = 0; (state = entry_read(stream, TREE_CHANGES, &entry, error)) > 0;) {
        changes->length += entry_length(&entry);
        const ExactChange *old = map_lookup(&olds, entry.path, strlen(entry.path));
        if (entry_is_old(&entry))
            map_put(&olds, entry.path, strlen(entry.path),
                    &(ExactChange){.old_kind = entry.kind,
                                   .old_mode = entry.mode,
                                   .old_time = entry.time,
                                   .old_size = entry.size,
                                   .old_data = changes->length - entry.size},
                    sizeof(ExactChange));
        if (entry_is_old(&entry)
                ? !tree_copy_data(stream, entry.size, nullptr, error)
                : !add_change(changes, &files, &entry, old ? *old : (ExactChange){}, stream, error))
            return false;
    }
    return state == 0;
}

static bool list_on_thread(void *changes, Error *error) {
    return changes_list(changes, error);
}

uint64_t changes_count_files(const ExactChanges *changes) {
    uint64_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        const ExactChange *change = &changes->items[i];
        count +=
            (change->old_kind || (change->kind != ENTRY_FOLDER && change->kind != ENTRY_DELETED)) &&
            !path_within(change->path, ".git") && !strstr(change->path, "/.git/");
    }
    return count;
}

/* The limit leaves room for the lists of sparse files' extents. */
static bool collect(Trial *trial, ExactChanges *changes, bool outside, Error *error) {
    Collecting collecting = {changes, trial->run->plan->store.path};
    uint64_t disk = trial->limits.of[DISK];
    if (!sandbox_diff(trial->sandbox, outside, disk + disk / 64, keep_piece, &collecting, error))
        return false;
    if (!changes->file)
        return !changes->length || changes_list(changes, error);
    return blocking_run(move_to_file, &collecting, error) &&
           blocking_run(list_on_thread, changes, error);
}

bool changes_collect(Trial *trial, Error *error) {
    bool has_outside = trial->verifier && trial->layout->workspace[1];
    if (!collect(trial, &trial->changes, false, error) ||
        (has_outside && !collect(trial, &trial->outside, true, error)))
        return fail_within(error, "can't collect the changes");
    if (!trial->control)
        changes_record(trial);
    return true;
}

bool changes_recall(Trial *trial, Error *error) {
    if (!(trial->changes.file = files_open_to_read(trial, FILE_CHANGES)))
        return json_number(trial->row, "changed_files", 0) == 0 ||
               fail(error, "the trial's changes are missing");
    return blocking_run(list_on_thread, &trial->changes, error) ||
           fail_within(error, "the trial's changes");
}

uint64_t changes_disk_needed(const Trial *owner) {
    const Site *site = owner->run->plan->site;
    uint64_t disk = limits_of(json_get(owner->environment, "limits")).of[DISK];
    uint64_t used = owner->changes.length + owner->outside.length +
                    DISK_BLOCK * (owner->changes.count + owner->outside.count);
    uint64_t needed = smaller(smaller(used, disk) + disk / 8,
                              smaller(site_trial_cap(site, DISK), site_total_cap(site, DISK)));
    return needed > disk ? needed : disk;
}

static void describe_as(EntryKind kind, const ExactChange *change, Entry *entry) {
    entry_describe(entry, kind, change->path, &(struct stat){.st_mode = change->mode});
    entry->time = change->time;
    entry->ignored = change->ignored;
}

const char *changes_describe(const ExactChange *change, const char **passed, Entry *entry) {
    bool has_data = change->kind == ENTRY_FILE && !change->origin;
    const char *first = has_data ? passed[change->first_name] : nullptr;
    const char *other = first ? first : change->origin;
    describe_as(first ? ENTRY_HARD_LINK : change->stored_as, change, entry);
    entry->size = other ? strlen(other) : change->size;
    if (has_data && !first)
        passed[change->first_name] = change->path;
    return other;
}

typedef struct {
    const ExactChanges *changes;
    const bool *chosen;
    Filter touched; /* the paths whose times the verifier may have */
} Sending;

static bool send_change(const ExactChanges *changes, const ExactChange *change, const char **passed,
                        FILE *stream, Error *error) {
    Entry entry;
    const char *other = changes_describe(change, passed, &entry);
    entry_write(stream, TREE_CHANGES, &entry);
    fputs(other ? other : "", stream);
    for (uint64_t done = 0; !other && done < entry.size; done += PIECE) {
        AUTO_BUFFER piece = {};
        if (!changes_read_part(changes, change->data + done, smaller(PIECE, entry.size - done),
                               &piece, error))
            return false;
        fwrite(piece.data, piece.length, 1, stream);
    }
    return !ferror(stream) || fail_errno(error, "can't write");
}

static void send_bare(EntryKind kind, const ExactChange *change, FILE *stream) {
    Entry entry;
    describe_as(kind, change, &entry);
    entry_write(stream, TREE_CHANGES, &entry);
}

/* In the order that sandbox/init/apply_changes.h asks for. */
static bool send_changes(FILE *stream, void *context, Error *error) {
    const Sending *sending = context;
    const ExactChanges *changes = sending->changes;
    const ExactChange *items = changes->items;
    AUTO_FREE const char **passed = allocate(changes->count + 1, sizeof *passed);
    for (size_t i = 0; i < changes->count; i++)
        if (sending->chosen[i] && items[i].stored_as == ENTRY_RENAMED_FOLDER &&
            !send_change(changes, &items[i], passed, stream, error))
            return false;
    for (size_t i = 0; i < changes->count; i++) {
        if (!sending->chosen[i] || items[i].kind == ENTRY_OMITTED)
            continue;
        if (items[i].kind == ENTRY_FOLDER)
            send_bare(ENTRY_FOLDER, &items[i], stream);
        else if (!send_change(changes, &items[i], passed, stream, error))
            return false;
    }
    for (size_t i = 0; i < changes->count; i++)
        if (sending->chosen[i] && items[i].kind == ENTRY_FOLDER)
            send_bare(ENTRY_TIME, &items[i], stream);
    for (size_t i = 0; i < changes->touched_count; i++)
        if (filter_keeps(&sending->touched, changes->touched[i].path))
            send_bare(ENTRY_TIME, &changes->touched[i], stream);
    return true;
}

static bool apply(Trial *trial, const char *folder, Sending *sending, Error *error) {
    return !sending->chosen || !(sending->changes->count + sending->changes->touched_count) ||
           sandbox_extract(trial->sandbox, folder, false, send_changes, sending, error) ||
           fail_within(error, "can't apply the changes");
}

bool changes_apply(Trial *trial, const Selection *selection, Error *error) {
    const Trial *owner = selection->owner;
    AUTO_STRINGS restored = json_strings(json_get(trial->verifier, "restore"));
    AUTO(filter_free)
    Filter touched = {json_strings(json_get(trial->verifier, "changes")),
                      json_strings(json_get(trial->verifier, "protect"))};
    strings_add_all(&touched.exclude, &restored);
    return apply(trial, trial->layout->workspace,
                 &(Sending){&owner->changes, selection->workspace, touched}, error) &&
           apply(trial, "/", &(Sending){&owner->outside, selection->outside, {}}, error);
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

static void free_list(ExactChange *items, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(items[i].path);
        free(items[i].origin);
    }
    free(items);
}

void changes_discard(ExactChanges *changes) {
    free_list(changes->items, changes->count);
    free_list(changes->touched, changes->touched_count);
    buffer_free(&changes->memory);
    close_file(&changes->file);
    *changes = (ExactChanges){};
}
