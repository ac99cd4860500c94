/* Files that are kept from a sandbox, in the trial's folder. What init sends is hostile, so only
 * plain files are made, with no link among them and none that can be run. */
#include "results/run_folder.h"
#include "run/trial.h"
#include "util/files.h"
#include "util/glob.h"
#include "util/redact.h"

#include <time.h>

#define LISTED_MAX 100

typedef struct {
    Trial *trial;
    char *name, *path; /* of the folder */
    int folder;
    Extractor extractor;
    StringMap kept;
} ArtifactFolder;

static void artifacts_free(ArtifactFolder *artifacts) {
    extractor_finish(&artifacts->extractor);
    close_descriptor(&artifacts->folder);
    map_free(&artifacts->kept);
    free(artifacts->name);
    free(artifacts->path);
}

static bool open_folder(ArtifactFolder *artifacts, Error *error) {
    Trial *trial = artifacts->trial;
    if (artifacts->folder >= 0)
        return true;
    if (!trial->paths.count)
        strings_take(&trial->paths, path_parent(artifacts->path));
    strings_add(&trial->paths, artifacts->path);
    if (!remove_tree(AT_FDCWD, artifacts->path, error) ||
        !folder_make_all(artifacts->path, 0777, error))
        return false;
    artifacts->extractor.root = artifacts->folder = open(artifacts->path, FOLDER_FLAGS);
    return artifacts->folder >= 0 || fail_errno(error, "can't open it");
}

static bool keep_file(ArtifactFolder *artifacts, Entry *entry, char *data, Error *error) {
    Trial *trial = artifacts->trial;
    redact_bytes(&trial->run->redactions, entry->path, strlen(entry->path));
    if (map_get(&artifacts->kept, entry->path))
        return true;
    map_set(&artifacts->kept, entry->path, "");
    redact_bytes(&trial->run->redactions, data, entry->size);
    entry->mode = 0644;
    entry->time = (uint64_t)time(NULL) * 1000000000;
    if (!open_folder(artifacts, error) ||
        !extractor_add_bytes(&artifacts->extractor, entry, data, error))
        return false;
    strings_take(&trial->paths, path_join(artifacts->path, entry->path));
    AUTO_FREE char *shown = path_join(artifacts->name, entry->path);
    cJSON *list = json_get(trial->row, "artifacts");
    list = list ? list : cJSON_AddArrayToObject(trial->row, "artifacts");
    if (cJSON_GetArraySize(list) < LISTED_MAX)
        cJSON_AddItemToArray(list, json_new_text(shown, strlen(shown)));
    return true;
}

static bool keep_all(ArtifactFolder *artifacts, Buffer *tree, Error *error) {
    AUTO_FCLOSE FILE *stream = fmemopen(tree->data, tree->length, "r");
    Entry entry;
    int state;
    if (!stream)
        return fail_errno(error, "can't read them");
    for (size_t count = 0; (state = tree_read_entry(stream, &entry, error)) > 0; count++) {
        char *data = tree->data + ftell(stream);
        if (!tree_copy_data(stream, entry.size, NULL, error))
            return false;
        if (entry.kind != ENTRY_FILE || count > GATHERED_MAX) {
            row_note_limit(artifacts->trial, "artifacts");
        } else if (!keep_file(artifacts, &entry, data, error)) {
            error_add_context(error, "can't write to %s", artifacts->path);
            run_break(artifacts->trial->run, error);
            return false;
        }
    }
    return state == 0;
}

static char *name_folder(const Trial *trial) {
    AUTO_FREE char *verifier = verifier_file_name(json_number(trial->row, "grade", 1));
    return trial->phase == PHASE_VERIFIER ? format_text("%s-artifacts", verifier)
                                          : copy_text("artifacts");
}

/* Init matches paths from /. Matches at the top of the workspace come before those at any depth,
 * so that the deeper ones are what the limits leave out. */
static void root_patterns(const char *workspace, const Strings *patterns, Strings *rooted) {
    AUTO_BUFFER escaped = {0};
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

bool artifacts_keep(Trial *trial, const cJSON *list, Error *error) {
    AUTO_STRINGS patterns = json_strings(list);
    if (!patterns.count || !trial->sandbox || sandbox_is_lost(trial->sandbox))
        return true;
    AUTO_STRINGS rooted = {0};
    AUTO_BUFFER tree = {0};
    root_patterns(trial->layout->cwd, &patterns, &rooted);
    AUTO(artifacts_free)
    ArtifactFolder artifacts = {.trial = trial,
                                .name = name_folder(trial),
                                .folder = -1,
                                .extractor = extractor_start(-1, true)};
    artifacts.path = run_folder_trial_path(trial->run->writer.folder, trial->id, artifacts.name);
    return (sandbox_copy_out(trial->sandbox, &rooted, trial_limit(trial, "artifacts"), &tree,
                             error) &&
            (!tree.length || keep_all(&artifacts, &tree, error))) ||
           fail_within(error, "can't keep the artifacts");
}
