/* Files that are kept from a sandbox, in the trial's folder. What init sends is hostile, so only
 * plain files are made, with no link among them and none that can be run. */
#include "results/run_folder.h"
#include "run/trial.h"
#include "util/blocking.h"
#include "util/files.h"
#include "util/glob.h"
#include "util/redact.h"

#include <time.h>

#define LISTED_MAX 100

typedef struct {
    const Strings *redactions;
    const char *folder;
    Buffer *tree;   /* as init sent it */
    StringMap kept; /* a set of the paths that were written, within the folder */
    bool omitted, write_failed;
} Artifacts;

static bool make_folder(const char *path, Extractor *extractor, Error *error) {
    return remove_tree(AT_FDCWD, path, error) && folder_make_all(path, 0777, error) &&
           ((extractor->root = open(path, FOLDER_FLAGS)) >= 0 ||
            fail_errno(error, "can't open it"));
}

static bool write_file(Artifacts *artifacts, Extractor *extractor, Entry *entry, char *data,
                       Error *error) {
    redact_bytes(artifacts->redactions, entry->path, strlen(entry->path));
    if (map_set_once(&artifacts->kept, entry->path, strlen(entry->path), ""))
        return true;
    redact_bytes(artifacts->redactions, data, entry->size);
    entry->mode = 0644;
    entry->time = (uint64_t)time(nullptr) * 1000000000;
    return (extractor->root >= 0 || make_folder(artifacts->folder, extractor, error)) &&
           extractor_add_bytes(extractor, entry, data, error);
}

static void close_extractor(Extractor *extractor) {
    extractor_finish(extractor);
    close_descriptor(&extractor->root);
}

/* On a thread. The folder is made with its first file. */
static bool write_files(void *context, Error *error) {
    Artifacts *artifacts = context;
    AUTO_FCLOSE FILE *stream = fmemopen(artifacts->tree->data, artifacts->tree->length, "r");
    AUTO(close_extractor) Extractor extractor = extractor_start(-1, true);
    Entry entry;
    int state;
    if (!stream)
        return fail_errno(error, "can't read them");
    for (size_t count = 0; (state = tree_read_entry(stream, &entry, error)) > 0; count++) {
        char *data = artifacts->tree->data + ftell(stream);
        if (!tree_copy_data(stream, entry.size, nullptr, error))
            return false;
        if (entry.kind != ENTRY_FILE || count > COPY_OUT_FILES_MAX) {
            artifacts->omitted = true;
        } else if (!write_file(artifacts, &extractor, &entry, data, error)) {
            artifacts->write_failed = true;
            return fail_within(error, "can't write to %s", artifacts->folder);
        }
    }
    return state == 0;
}

static bool keep_tree(Trial *trial, const char *name, Buffer *tree, Error *error) {
    AUTO_FREE char *folder = run_folder_trial_path(trial->run->writer.folder, trial->id, name);
    Artifacts artifacts = {.redactions = &trial->run->redactions, .folder = folder, .tree = tree};
    bool ok = blocking_run(write_files, &artifacts, error);
    AUTO_MAP kept = artifacts.kept;
    if (artifacts.write_failed)
        run_break(trial->run, error);
    if (artifacts.omitted)
        row_note_limit(trial, "artifacts");
    if (!kept.count)
        return ok;
    files_note_path(trial, folder);
    cJSON *list = json_list_at(trial->row, "artifacts");
    for (size_t i = 0; i < kept.count; i++) {
        AUTO_FREE char *shown = path_join(name, map_key(&kept, i));
        strings_take(&trial->paths, path_join(folder, map_key(&kept, i)));
        if (cJSON_GetArraySize(list) < LISTED_MAX)
            json_append_once(list, shown);
    }
    return ok;
}

static char *name_folder(const Trial *trial) {
    AUTO_FREE char *verifier = verifier_file_name(json_number(trial->row, "grade", 1));
    if (trial->phase == PHASE_VERIFIER && trial->turns.number)
        return format_text("%s-artifacts/%zu", verifier, trial->turns.number);
    return trial->phase == PHASE_VERIFIER ? format_text("%s-artifacts", verifier)
                                          : copy_text("artifacts");
}

/* Init matches paths from /. Matches at the top of the workspace come before those at any depth,
 * so that the deeper ones are what the limits leave out. */
static void root_patterns(const char *workspace, const Strings *patterns, Strings *rooted) {
    AUTO_BUFFER escaped = {};
    for (const char *c = workspace; *c; c++)
        buffer_printf(&escaped, strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
    for (size_t i = 0; i < patterns->count; i++) {
        AUTO_FREE char *joined = path_join(escaped.data, patterns->items[i]);
        char *clean = path_clean(joined);
        if (clean)
            strings_take(rooted, clean);
    }
    for (char **pattern = patterns->items; *pattern; pattern++)
        if (**pattern && !glob_is_anchored(*pattern))
            strings_take(rooted, workspace[1] ? format_text("%s/**/%s", escaped.data, *pattern)
                                              : copy_text(*pattern));
}

void artifacts_keep_from(Trial *trial, Sandbox *sandbox, const cJSON *spec, const char *cwd,
                         const cJSON *list, const char *name) {
    AUTO_STRINGS patterns = json_strings(list);
    Error error;
    if (!patterns.count || !trial_is_recorded(trial) || !sandbox || sandbox_is_lost(sandbox))
        return;
    AUTO_STRINGS rooted = {};
    AUTO_BUFFER tree = {};
    root_patterns(cwd, &patterns, &rooted);
    uint64_t size_max = json_count(json_get(spec, "limits"), "artifacts");
    if (sandbox_copy_out(sandbox, &rooted, size_max, &tree, &error) &&
        (!tree.length || keep_tree(trial, name, &tree, &error)))
        return;
    error_add_context(&error, "can't keep the artifacts");
    row_add_friction(trial, error.text);
    row_note_limit(trial, "artifacts");
}

void artifacts_keep(Trial *trial, const cJSON *list) {
    AUTO_FREE char *name = name_folder(trial);
    artifacts_keep_from(trial, trial->sandbox, trial->environment, trial->layout->cwd, list, name);
}
