#include "run/turn_fixtures.h"

#include "run/trial.h"
#include "util/blocking.h"
#include "util/glob.h"

#define PIECE (256 * KIB)
/* Of old contents. It and CHANGES_OLD_MAX are the limits that init has for the task's own files. */
#define OLD_FILE_MAX (2 * MIB)

typedef struct {
    const Trial *trial;
    Collecting *collecting;
    ChangedPart part;
    const char *top; /* what the changes' paths start from, without its first slash */
    Map fixtures;    /* of LayerFile */
    SandboxView start;
    uint64_t old_room;
} Correction;

static void correction_free(Correction *correction) {
    map_free(&correction->fixtures);
    sandbox_view_free(&correction->start);
}

static bool is_inputs_path(const Trial *trial, const char *path) {
    char **input_path = trial->layers->inputs.items;
    JSON_EACH (input, json_get(trial->verifier, "inputs")) {
        const char *within = path_within(path, *input_path++ + 1);
        if (!within || !same_text(json_text(input, "container", ""), "main"))
            continue;
        AUTO_STRINGS exclude = json_strings(json_get(input, "exclude"));
        if (!*within || !globs_match(&exclude, within))
            return true;
    }
    return false;
}

/* What the changes would call a path from /, or nullptr if they don't cover it. */
static const char *name_in_changes(const Correction *correction, const char *path) {
    const char *workspace = correction->trial->layout->workspace + 1;
    const char *inside = *workspace ? path_within(path, workspace) : path;
    if (correction->part == PART_INPUTS)
        return is_inputs_path(correction->trial, path) ? path : nullptr;
    return correction->part == PART_WORKSPACE ? inside : inside ? nullptr : path;
}

/* Whether a fixture has taken the place of a folder above it. */
static bool is_displaced(const Map *fixtures, const char *path) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        const LayerFile *above = map_lookup(fixtures, path, (size_t)(slash - path));
        if (above && !S_ISDIR(above->status.st_mode))
            return true;
    }
    return false;
}

/* The contents of a file in the store, or the target of a link there. */
static FILE *open_data(const char *source, const struct stat *status, Error *error) {
    WalkEntry visit = {.folder = AT_FDCWD, .name = source};
    entry_describe(&visit.entry, S_ISLNK(status->st_mode) ? ENTRY_LINK : ENTRY_FILE,
                   path_name(source), status);
    return walk_entry_open(&visit, error);
}

static bool append_data(Correction *correction, const char *source, const struct stat *status,
                        Error *error) {
    AUTO_FCLOSE FILE *data = open_data(source, status, error);
    AUTO_FREE char *piece = allocate(PIECE, 1);
    for (size_t count; data && (count = fread(piece, 1, PIECE, data));)
        if (!changes_append(correction->collecting, piece, count, error))
            return false;
    return data && (!ferror(data) || fail_errno(error, "%s", source));
}

static bool is_as_it_came(const ExactChanges *changes, const ExactChange *change,
                          const LayerFile *fixture) {
    mode_t mode = fixture->status.st_mode;
    if (S_ISDIR(mode))
        return change->stored_as == ENTRY_FOLDER &&
               (change->mode | 0700) == ((mode & 01777) | 0700);
    if (change->stored_as != (S_ISLNK(mode) ? ENTRY_LINK : ENTRY_FILE) ||
        change->size != (uint64_t)fixture->status.st_size ||
        (S_ISREG(mode) && change->mode != (mode & 01777)))
        return false;
    AUTO_FCLOSE FILE *data = open_data(fixture->source, &fixture->status, IGNORED);
    AUTO_FREE char *piece = allocate(smaller(change->size, PIECE) + 1, 1);
    for (uint64_t done = 0, count; data && done < change->size; done += count) {
        AUTO_BUFFER now = {};
        count = smaller(change->size - done, PIECE);
        if (fread(piece, count, 1, data) != 1 ||
            !changes_read_part(changes, change->data + done, count, &now, IGNORED) ||
            memcmp(piece, now.data, count) != 0)
            return false;
    }
    return data;
}

static void set_unchanged(const Correction *correction, ExactChange *change) {
    *(correction->part == PART_INPUTS ? &change->ignored : &change->of_start) = true;
    change->old_kind = 0;
    change->old_size = 0;
}

static bool set_old(Correction *correction, ExactChange *change, const LayerFile *fixture,
                    Error *error) {
    const struct stat *status = &fixture->status;
    uint64_t size = (uint64_t)status->st_size;
    bool is_kept = !S_ISDIR(status->st_mode) && size <= smaller(OLD_FILE_MAX, correction->old_room);
    change->ignored &= correction->part != PART_INPUTS;
    change->old_kind = S_ISDIR(status->st_mode)   ? 0
                       : !is_kept                 ? ENTRY_OLD_OMITTED
                       : S_ISLNK(status->st_mode) ? ENTRY_OLD_LINK
                                                  : ENTRY_OLD_FILE;
    change->old_mode = status->st_mode & 01777;
    change->old_data = correction->collecting->changes->length;
    change->old_size = is_kept ? size : 0;
    correction->old_room -= change->old_size;
    return !is_kept || append_data(correction, fixture->source, status, error);
}

/* Init has said nothing of this fixture's path, so that is as at the task's start: it has no file,
 * or has the start's own. This adds a change that says which. */
static bool add_unreported(Correction *correction, const char *path, const char *name,
                           Error *error) {
    ExactChanges *changes = correction->collecting->changes;
    AUTO_FREE char *absolute = format_text("/%s", path);
    AUTO_VIEWED_FILE file = correction->part == PART_INPUTS
                                ? (ViewedFile){}
                                : sandbox_view_look_up(&correction->start, absolute);
    const LayerFile *fixture = map_lookup(&correction->fixtures, path, strlen(path));
    struct stat status = {};
    if (S_ISDIR(file.mode) && S_ISDIR(fixture->status.st_mode))
        return true;
    if (file.mode && file.path && lstat(file.path, &status) < 0)
        return fail_errno(error, "%s", file.path);
    EntryKind kind = !file.mode           ? ENTRY_DELETED
                     : S_ISDIR(file.mode) ? ENTRY_FOLDER
                     : S_ISLNK(file.mode) ? ENTRY_LINK
                                          : ENTRY_FILE;
    bool has_data = kind == ENTRY_FILE || kind == ENTRY_LINK;
    ExactChange change = {.path = copy_text(name),
                          .kind = kind,
                          .stored_as = kind,
                          .mode = file.mode & 01777,
                          .time = (uint64_t)status.st_mtime * 1000000000,
                          .size = has_data ? (uint64_t)status.st_size : 0,
                          .data = changes->length,
                          .first_name = changes->count};
    *APPEND(changes->items, changes->count) = change;
    return !has_data || append_data(correction, file.path, &status, error);
}

static bool add_all_unreported(Correction *correction, Error *error) {
    const ExactChanges *changes = correction->collecting->changes;
    const Map *fixtures = &correction->fixtures;
    AUTO_MAP reported = {};
    for (size_t i = 0; i < changes->count; i++)
        map_add(&reported, changes->items[i].path, strlen(changes->items[i].path));
    /* What is in a folder is removed before the folder. */
    for (size_t i = fixtures->count; i-- > 0;) {
        const char *path = map_key(fixtures, i), *name = name_in_changes(correction, path);
        if (name && *name && map_find(&reported, name, strlen(name)) == MAP_ABSENT &&
            !is_displaced(fixtures, path) && !add_unreported(correction, path, name, error))
            return false;
    }
    return true;
}

static bool correct(void *context, Error *error) {
    Correction *correction = context;
    const Trial *trial = correction->trial;
    const ExactChanges *changes = correction->collecting->changes;
    for (size_t i = 0; i < trial->turns.furnished; i++)
        if (!copy_in_list(trial, turns_fixtures(trial, i), &correction->fixtures, error))
            return false;
    if (!add_all_unreported(correction, error))
        return false;
    for (size_t i = 0; i < changes->count && !correction->collecting->given_up; i++) {
        ExactChange *change = &changes->items[i];
        AUTO_FREE char *path = path_join(correction->top, change->path);
        const LayerFile *fixture = map_lookup(&correction->fixtures, path, strlen(path));
        if (!name_in_changes(correction, path))
            continue;
        if (change->kind == ENTRY_DELETED ? is_displaced(&correction->fixtures, path)
                                          : fixture && is_as_it_came(changes, change, fixture))
            set_unchanged(correction, change);
        else if (fixture && !set_old(correction, change, fixture, error))
            return false;
    }
    return true;
}

static bool has_fixtures(const Trial *trial, size_t turn_count) {
    for (size_t i = 0; i < turn_count; i++)
        if (turns_fixtures(trial, i)->count)
            return true;
    return false;
}

bool turn_fixtures_correct(const Trial *trial, Collecting *collecting, ChangedPart part,
                           Error *error) {
    if (collecting->given_up || !has_fixtures(trial, trial->turns.furnished))
        return true;
    AUTO(correction_free)
    Correction correction = {trial,
                             collecting,
                             part,
                             .top = part == PART_WORKSPACE ? trial->layout->workspace + 1 : "",
                             .start = copy_in_view_start(trial),
                             .old_room = CHANGES_OLD_MAX};
    return blocking_run(correct, &correction, error);
}

static void leave_chosen(const ExactChanges *changes, const bool *chosen, const char *top,
                         Copying *copying) {
    for (size_t i = 0; i < changes->count; i++) {
        AUTO_FREE char *path = path_join(top, changes->items[i].path);
        if (chosen && chosen[i])
            map_add(&copying->left_out, path, strlen(path));
        copying->newer_than = larger(copying->newer_than, changes->items[i].time);
    }
}

bool turn_fixtures_put_back(Trial *trial, const ChosenChanges *selection, Error *error) {
    const Trial *owner = selection->owner;
    AUTO_COPYING copying = {};
    if (!has_fixtures(trial, trial->turns.number))
        return true;
    leave_chosen(&owner->changes, selection->workspace, trial->layout->workspace + 1, &copying);
    leave_chosen(&owner->outside, selection->outside, "", &copying);
    if (!copy_in_list_hidden(trial, &copying.left_out, error))
        return false;
    for (size_t i = 0; i < trial->turns.number; i++)
        if (!copy_in_files(trial, turns_fixtures(trial, i), &copying, error))
            return fail_within(error, "a turn's fixtures");
    return true;
}
