/* A trial's changes: from the agent's sandbox to the run's folder, and from there to the
 * verifier's. The host only checks and filters the stream. It never unpacks it. */
#include "run/trial.h"
#include "util/blocking.h"
#include "util/files.h"
#include "util/glob.h"

#define IGNORED_SHOWN 20

static bool in_git_folder(const char *path) {
    return path_within(path, ".git") || strstr(path, "/.git/");
}

static bool keep_piece(void *trial, const char *data, size_t length, Error *error) {
    (void)error;
    files_add(trial, FILE_CHANGES, data, length);
    return true;
}

typedef struct {
    FILE *changes;
    uint64_t files;
    bool omitted;
    Buffer last_old; /* a folder that is deleted has no old entry before it */
} Count;

static bool count_entry(const Entry *entry, void *context) {
    Count *count = context;
    if (entry_is_old(entry)) {
        buffer_resize(&count->last_old, 0);
        buffer_add_text(&count->last_old, entry->path);
    }
    count->omitted |= entry->kind == ENTRY_OMITTED;
    bool was_file = same_text(buffer_text(&count->last_old), entry->path);
    bool of_file = entry->kind == ENTRY_FOLDER || entry->kind == ENTRY_DELETED
                       ? was_file
                       : !entry_is_old(entry);
    count->files += of_file && !in_git_folder(entry->path);
    return false;
}

static bool count_entries(void *count, Error *error) {
    return tree_copy(((Count *)count)->changes, nullptr, count_entry, count, error);
}

bool changes_collect(Trial *trial, Error *error) {
    if (!sandbox_diff_workspace(trial->sandbox, trial_limit(trial, "changes"), keep_piece, trial,
                                error))
        return fail_within(error, "can't collect the changes");
    AUTO_FCLOSE FILE *changes = files_open_to_read(trial, FILE_CHANGES);
    Count count = {.changes = changes};
    bool ok = !changes || (trial->created[FILE_CHANGES] ? blocking_run(count_entries, &count, error)
                                                        : count_entries(&count, error));
    if (count.omitted)
        row_note_limit(trial, "changes");
    buffer_free(&count.last_old);
    if (ok)
        json_set_number(trial->row, "changed_files", (double)count.files);
    return ok;
}

static bool was_there_at_start(const Trial *trial, const char *path) {
    const Layers *layers = &trial->layers->start;
    for (size_t i = 0; i < layers->count; i++) {
        AUTO_FREE char *layer = store_layer_path(&trial->run->plan->store, &layers->items[i].name);
        AUTO_FREE char *file = path_join(layer, path);
        if ((layers->items[i].kind == LAYER_WORK || !trial->layout->workspace[1]) &&
            faccessat(AT_FDCWD, file, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    }
    return false;
}

typedef struct {
    const Trial *trial;
    FILE *changes;
    cJSON *ignored;                 /* not yet in the row, which other fibers may touch meanwhile */
    Strings only, protect, restore; /* the verifier's `changes`, `protect` and `restore` */
} Source;

static bool carries_over(const Entry *entry, void *context) {
    const Source *source = context;
    const Trial *trial = source->trial;
    const char *path = entry->path;
    if (entry_is_old(entry) || entry->kind == ENTRY_OMITTED)
        return false;
    if ((!json_get(trial->verifier, "changes") || globs_match(&source->only, path)) &&
        !globs_match(&source->protect, path) &&
        !(globs_match(&source->restore, path) && was_there_at_start(trial, path)))
        return true;
    cJSON *ignored = source->ignored;
    if (entry->kind != ENTRY_FOLDER && !in_git_folder(path) && !glob_matches("__pycache__", path) &&
        !glob_matches(".pytest_cache", path) && cJSON_GetArraySize(ignored) < IGNORED_SHOWN)
        cJSON_AddItemToArray(ignored, cJSON_CreateString(path));
    return false;
}

static bool send_changes(FILE *stream, void *context, Error *error) {
    const Source *source = context;
    return tree_copy(source->changes, stream, carries_over, context, error);
}

bool changes_apply(Trial *trial, Error *error) {
    AUTO_FCLOSE FILE *changes = files_open_to_read(trial, FILE_CHANGES);
    AUTO_STRINGS only = json_strings(json_get(trial->verifier, "changes"));
    AUTO_STRINGS protect = json_strings(json_get(trial->verifier, "protect"));
    AUTO_STRINGS restore = json_strings(json_get(trial->verifier, "restore"));
    Source source = {trial, changes, cJSON_CreateArray(), only, protect, restore};
    bool applied = changes ? sandbox_extract(trial->sandbox, trial->layout->workspace, false,
                                             send_changes, &source, error) ||
                                 fail_within(error, "can't apply the changes")
                           : json_number(trial->row, "changed_files", 0) == 0 ||
                                 fail(error, "the trial's changes are missing");
    json_set(trial->row, "ignored_changes", source.ignored);
    return applied;
}
