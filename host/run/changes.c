#include "run/trial.h"
#include "run/turn_fixtures.h"
#include "util/blocking.h"
#include "util/files.h"

#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/uio.h>

#define IN_MEMORY_MAX (256 * KIB)
#define QUICK_READ_MAX (64 * KIB)
#define DISK_BLOCK 4096

/* What the copies of all this program's trials take of the store's disk. */
static _Atomic uint64_t all_in_store;

static uint64_t free_space(const char *folder) {
    struct statvfs space;
    return statvfs(folder, &space) < 0 ? 0 : space.f_bavail * space.f_frsize;
}

void changes_measure_store(Trial *trial) {
    trial->changes.store_size = free_space(trial->run->plan->store.path) + all_in_store;
}

/* A copy in the store leaves room for the verifier's sandbox, which would otherwise wait for it for
 * ever, and for the record, which may be on that disk too. The agent's scratch goes first, so what
 * it has written counts as room. But as much of it as fits in memory may be still to write. */
Collecting changes_plan_copy(const Trial *trial, ExactChanges *changes) {
    const cJSON *own = json_get(json_get(trial->verifier, "environment"), "limits");
    uint64_t disk = larger(trial->limits.of[DISK], json_count(own, "disk"));
    uint64_t memory = trial->limits.of[MEMORY];
    uint64_t record = trial_limit(trial, "changes") + trial->output_max;
    return (Collecting){changes, trial->run->plan->store.path,
                        .store_room = less_by(trial->changes.store_size, disk + record),
                        .kept_free = smaller(disk, memory) + record,
                        .memory_room =
                            less_by(memory, trial->changes.length - trial->changes.in_store)};
}

static bool add_to_store(const Collecting *collecting) {
    ExactChanges *changes = collecting->changes;
    size_t length = changes->memory.length;
    if (all_in_store + length > collecting->store_room ||
        free_space(collecting->store) < collecting->kept_free + length)
        return false;
    if (!changes->file)
        changes->file = fdopen(open(collecting->store, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), "r");
    if (!changes->file || !write_all(fileno(changes->file), changes->memory.data, length))
        return false;
    changes->in_store += length;
    all_in_store += length;
    return true;
}

/* Moves what the store has of the copy to a file in memory. */
static bool leave_store(Collecting *collecting) {
    ExactChanges *changes = collecting->changes;
    AUTO_FCLOSE FILE *old = changes->file;
    uint64_t length = changes->in_store;
    changes->file = fdopen(memfd_create("changes", MFD_CLOEXEC), "w+");
    changes->in_store = 0;
    all_in_store -= length;
    collecting->left_store = true;
    if (old)
        rewind(old);
    return changes->file && tree_copy_data(old, length, changes->file, IGNORED) &&
           fflush(changes->file) == 0;
}

static bool move_to_file(void *context, Error *error) {
    Collecting *collecting = context;
    ExactChanges *changes = collecting->changes;
    if (collecting->left_store || !add_to_store(collecting)) {
        collecting->given_up = changes->length > collecting->memory_room;
        if (!collecting->given_up &&
            !((collecting->left_store || leave_store(collecting)) &&
              write_all(fileno(changes->file), changes->memory.data, changes->memory.length)))
            return fail_code(error, ERROR_MACHINE, "can't keep them: %s", strerror(errno));
    }
    buffer_resize(&changes->memory, 0);
    return true;
}

/* What is given up is still read to its end, since the verifier may need this sandbox. */
bool changes_keep_piece(void *context, const char *data, size_t length, Error *error) {
    const Collecting *collecting = context;
    ExactChanges *changes = collecting->changes;
    if (collecting->given_up)
        return true;
    buffer_add(&changes->memory, data, length);
    changes->length += length;
    return changes->memory.length < IN_MEMORY_MAX || blocking_run(move_to_file, context, error);
}

bool changes_append(Collecting *collecting, const char *data, size_t length, Error *error) {
    ExactChanges *changes = collecting->changes;
    buffer_add(&changes->memory, data, length);
    changes->length += length;
    return (!changes->file && changes->memory.length < IN_MEMORY_MAX) ||
           move_to_file(collecting, error);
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
    change->mode = entry->mode | entry->set_id;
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

bool changes_list_on_thread(ExactChanges *changes, Error *error) {
    return blocking_run(list_on_thread, changes, error);
}

bool changes_finish_copy(Collecting *collecting, Error *error) {
    ExactChanges *changes = collecting->changes;
    if (changes->file && changes->memory.length && !blocking_run(move_to_file, collecting, error))
        return false;
    if (collecting->given_up)
        return true;
    return changes->file ? changes_list_on_thread(changes, error)
                         : !changes->length || changes_list(changes, error);
}

uint64_t changes_count_files(const ExactChanges *changes) {
    uint64_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        const ExactChange *change = &changes->items[i];
        count +=
            !change->of_start &&
            (change->old_kind || (change->kind != ENTRY_FOLDER && change->kind != ENTRY_DELETED)) &&
            !path_within(change->path, ".git") && !strstr(change->path, "/.git/");
    }
    return count;
}

/* The limit leaves room for the lists of sparse files' extents. */
bool changes_collect_from(Trial *trial, Sandbox *sandbox, ExactChanges *changes, bool outside,
                          Error *error) {
    Collecting collecting = changes_plan_copy(trial, changes);
    uint64_t disk = trial->limits.of[DISK];
    if (!sandbox_diff(sandbox, outside, disk + disk / 64, changes_keep_piece, &collecting, error) ||
        !changes_finish_copy(&collecting, error) ||
        !turn_fixtures_correct(trial, &collecting, outside ? PART_OUTSIDE : PART_WORKSPACE, error))
        return false;
    if (collecting.given_up && !outside)
        return fail(error, "the store has no room for them, and they are over the memory limit");
    changes->was_collected = true;
    if (collecting.given_up) {
        changes_discard(changes);
        row_add_friction(trial, "the store had no room for the changes outside the workspace");
    }
    return true;
}

/* Where no verifier gets the changes outside the workspace, only the record wants them. Whatever
 * goes wrong with them then has no bearing on the trial. */
static void record_all(Trial *trial, bool has_outside) {
    if (!has_outside && trial->layout->workspace[1] &&
        !changes_collect_from(trial, trial->sandbox, &trial->outside, true, IGNORED))
        changes_discard(&trial->outside);
    changes_record(trial);
    if (!has_outside)
        changes_discard(&trial->outside);
}

/* With no count of its changes, `regrade` knows that the agent did not finish. */
void changes_collect_after_error(Trial *trial) {
    if (!trial_is_recorded(trial) || !trial->has_acted || trial->abandoned || fiber_cancelled() ||
        sandbox_is_lost(trial->sandbox) || !sandbox_end_processes(trial->sandbox, IGNORED))
        return;
    uint64_t store_size = trial->changes.store_size;
    changes_discard(&trial->changes);
    changes_discard(&trial->outside);
    trial->changes.store_size = store_size;
    if (changes_collect_from(trial, trial->sandbox, &trial->changes, false, IGNORED))
        record_all(trial, false);
    json_set_text(trial->row, "changed_files", nullptr);
}

/* What the agent's processes write from now on is in no list of changes (verdict/watch.lua). */
static bool watch_workspace(Trial *trial, Error *error) {
    const char *path = trial->layout->workspace;
    AUTO_BUFFER earlier = {};
    return sandbox_watch(trial->sandbox, false, path, strlen(path), &earlier, error);
}

bool changes_collect(Trial *trial, Error *error) {
    bool has_outside =
        trial->verifier && !trial->layers->own_verifier && trial->layout->workspace[1];
    if (trial->client && !trial->verifier)
        return true;
    if ((trial->same_sandbox && !watch_workspace(trial, error)) ||
        !changes_collect_from(trial, trial->sandbox, &trial->changes, false, error) ||
        (has_outside && !changes_collect_from(trial, trial->sandbox, &trial->outside, true, error)))
        return fail_within(error, "can't collect the changes");
    if (trial_is_recorded(trial) && !trial->turns.goes_on)
        record_all(trial, has_outside);
    else if (trial->client)
        json_set_number(trial->row, "changed_files", (double)changes_count_files(&trial->changes));
    return true;
}

bool changes_read_record(Trial *trial, Error *error) {
    if (!(trial->changes.file = files_open_to_read(trial, FILE_CHANGES)))
        return json_number(trial->row, "changed_files", 0) == 0 ||
               fail(error, "the trial's changes are missing");
    return changes_list_on_thread(&trial->changes, error) ||
           fail_within(error, "the trial's changes");
}

uint64_t changes_disk_needed(const Trial *owner) {
    const Site *site = owner->run->plan->site;
    uint64_t disk = limits_of(json_get(owner->environment, "limits")).of[DISK];
    uint64_t used = owner->changes.length + owner->outside.length +
                    DISK_BLOCK * (owner->changes.count + owner->outside.count);
    uint64_t needed = smaller(smaller(used, disk) + disk / 8,
                              smaller(site_trial_cap(site, DISK), site_total_cap(site, DISK)));
    if (needed <= disk || same_text(json_text(owner->environment, "scratch", ""), "memory"))
        return larger(needed, disk);
    /* To ask for more than the store has would be an error that the agent had caused. */
    uint64_t room = larger(less_by(owner->changes.store_size, all_in_store),
                           free_space(owner->run->plan->store.path));
    return room < needed + trial_limit(owner, "changes") ? disk : needed;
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
    struct iovec room = {buffer_reserve(out, length), length};
    Reading reading = {fileno(changes->file), room.iov_base, start, length};
    /* To hand a small part to a thread costs far more than to read it from the page cache. */
    bool read = (length <= QUICK_READ_MAX && preadv2(fileno(changes->file), &room, 1, (off_t)start,
                                                     RWF_NOWAIT) == (ssize_t)length) ||
                blocking_run(read_part, &reading, error);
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
    all_in_store -= changes->in_store;
    *changes = (ExactChanges){};
}
