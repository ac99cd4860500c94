/* A trial's changes: from the agent's sandbox to the run's folder, and from there to the
 * verifier's. The host only checks and filters the stream. It never unpacks it. */
#include "run/trial.h"
#include "util/files.h"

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
    Trial *trial;
    uint64_t files;
    Buffer last_old; /* a folder that is deleted has no old entry before it */
} Count;

static bool count_entry(const Entry *entry, void *context) {
    Count *count = context;
    if (entry_is_old(entry)) {
        buffer_resize(&count->last_old, 0);
        buffer_add_text(&count->last_old, entry->path);
    } else if (entry->kind == ENTRY_OMITTED) {
        row_note_limit(count->trial, "changes");
    }
    bool was_file = same_text(buffer_text(&count->last_old), entry->path);
    bool of_file = entry->kind == ENTRY_FOLDER || entry->kind == ENTRY_DELETED
                       ? was_file
                       : !entry_is_old(entry);
    count->files += of_file && !in_git_folder(entry->path);
    return false;
}

bool changes_collect(Trial *trial, Error *error) {
    if (!sandbox_diff_workspace(trial->sandbox, trial->environment.changes_max, keep_piece, trial,
                                error))
        return fail_within(error, "can't collect the changes");
    AUTO_FCLOSE FILE *changes =
        trial->files[FILE_CHANGES] ? files_open_to_read(trial, FILE_CHANGES) : NULL;
    Count count = {.trial = trial};
    bool ok = !changes || tree_copy(changes, NULL, count_entry, &count, error);
    buffer_free(&count.last_old);
    if (ok)
        json_set_number(trial->row, "changed_files", (double)count.files);
    return ok;
}

static bool was_there_at_start(const Trial *trial, const char *path) {
    const Layers *layers = &trial->footing->start;
    for (size_t i = 0; i < layers->count; i++) {
        AUTO_FREE char *layer = store_layer_path(&trial->run->plan->store, &layers->items[i].name);
        AUTO_FREE char *file = path_join(layer, path);
        if ((layers->items[i].kind == LAYER_WORK || !trial->setting->workspace[1]) &&
            faccessat(AT_FDCWD, file, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    }
    return false;
}

static bool carries_over(const Entry *entry, void *context) {
    const Trial *trial = context;
    const Verifier *verifier = trial->verifier;
    const char *path = entry->path;
    if (entry_is_old(entry) || entry->kind == ENTRY_OMITTED)
        return false;
    if ((!verifier->changes.count || globs_match(&verifier->changes, path)) &&
        !globs_match(&verifier->protect, path) &&
        !(globs_match(&verifier->restore, path) && was_there_at_start(trial, path)))
        return true;
    cJSON *ignored = json_get(trial->row, "ignored_changes");
    if (entry->kind != ENTRY_FOLDER && !in_git_folder(path) && !glob_matches("__pycache__", path) &&
        !glob_matches(".pytest_cache", path) && cJSON_GetArraySize(ignored) < IGNORED_SHOWN)
        cJSON_AddItemToArray(ignored, cJSON_CreateString(path));
    return false;
}

typedef struct {
    Trial *trial;
    FILE *changes;
} Source;

static bool send_changes(FILE *stream, void *context, Error *error) {
    const Source *source = context;
    return tree_copy(source->changes, stream, carries_over, source->trial, error);
}

bool changes_apply(Trial *trial, Error *error) {
    AUTO_FCLOSE FILE *changes = files_open_to_read(trial, FILE_CHANGES);
    json_set(trial->row, "ignored_changes", cJSON_CreateArray());
    if (!changes)
        return json_number(trial->row, "changed_files", 0) == 0 ||
               fail(error, "the trial's changes are missing");
    return sandbox_extract(trial->sandbox, trial->setting->workspace, false, send_changes,
                           &(Source){trial, changes}, error) ||
           fail_within(error, "can't apply the changes");
}
