#include "run/delete/deletion.h"

#include "plan/lock.h"
#include "run/delete/find_runs.h"
#include "run/delete/folder.h"
#include "run/remote/delete_copy.h"
#include "run/remote/remote.h"
#include "store/gc_roots.h"
#include "util/files.h"

#include <errno.h>
#include <time.h>

#define WHENEVER ((double)UINT64_MAX)

static void index_notes(Removal *removal) {
    JSON_EACH (note, removal->notes) {
        *APPEND(removal->by_id, removal->count) = note;
        JSON_EACH (folder, json_get(note, "folders")) {
            AUTO_FREE char *path = copy_text(cJSON_IsString(folder) ? folder->valuestring : "");
            for (char *slash; (slash = strrchr(path, '/')) && slash != path;) {
                *slash = '\0';
                pins_set(&removal->ancestors, path, "");
            }
        }
    }
}

static int compare_ids(const void *id, const void *note) {
    return strcmp(id, (*(const cJSON *const *)note)->string);
}

static const cJSON *find_note(const Removal *removal, const char *id) {
    const cJSON **found =
        removal->count ? bsearch(id, removal->by_id, removal->count, sizeof(cJSON *), compare_ids)
                       : NULL;
    return found ? *found : NULL;
}

bool removal_open(Removal *removal, const char *store, bool dry_run, Error *error) {
    removal->sweep = (Sweep){.store = &removal->store, .dry_run = dry_run};
    if (access(store, F_OK) < 0 && errno == ENOENT)
        return true;
    if (!store_open_path(store, &removal->store, error) ||
        !(removal->notes = store_read_notes(&removal->store, RUN_NOTES, error)))
        return false;
    index_notes(removal);
    return true;
}

static void tell_fault(Removal *removal, const Error *error) {
    text_print(stderr, "trialbox: %s\n", error->text);
    removal->faults++;
}

static bool check_holds_no_other(const Removal *removal, const RunFolder *folder, Error *error) {
    JSON_EACH (note, pins_get(&removal->ancestors, folder->path) ? removal->notes : NULL) {
        JSON_EACH (other, json_get(note, "folders")) {
            const char *inner =
                cJSON_IsString(other) ? path_within(other->valuestring, folder->path) : NULL;
            if (inner && *inner && folder_holds_run(other->valuestring, note->string))
                return fail(error, "%s holds another run, %s; remove or move that first",
                            folder->path, inner);
        }
    }
    return true;
}

static bool claim(Removal *removal, const char *id, const char *shown, Error *error) {
    return !removal->store.path || sweep_claim_run(&removal->sweep, id, error) ||
           fail_within(error, "%s", shown);
}

static bool reaches_others(const Removal *removal) {
    return !removal->local_only && !removal->sweep.dry_run;
}

/* A run whose workers elsewhere are gone is first brought to rest. */
static bool check_at_rest(const Removal *removal, const RunFolder *folder, Error *error) {
    if (reaches_others(removal))
        remote_settle(folder->path, &(Error){0});
    return remote_check_at_rest(folder->path, error);
}

static bool forget_elsewhere(const RunFolder *folder, Error *error) {
    if (remote_forget(folder->path, folder->recorded, error))
        return true;
    Error cause = *error;
    return fail(error, "%s stays (`trialbox rm --only-here` gives up on other machines): %s",
                folder->path, cause.text);
}

/* What other machines hold goes with the run's last folder. */
static bool delete_folder(Removal *removal, RunFolder *folder, bool is_last, Error *error) {
    bool dry_run = removal->sweep.dry_run;
    if (!run_folder_lock(folder, error) || !remote_check_at_rest(folder->path, error) ||
        !claim(removal, lock_id(folder->recorded), folder->path, error) ||
        !check_holds_no_other(removal, folder, error) ||
        (is_last && reaches_others(removal) && !forget_elsewhere(folder, error)) ||
        (!dry_run && !run_folder_delete(folder, error)))
        return false;
    text_print(stdout, "%s %s\n", dry_run ? "would remove" : "removed", folder->path);
    return true;
}

/* For a run that has no folder here: it was moved or deleted, or this machine only worked for it.
 */
static bool forget(Removal *removal, const cJSON *note, Error *error) {
    const char *folder = note_first_folder(note);
    AUTO_FREE char *shown = format_text("a run of %s", json_text(note, "name", ""));
    if (!claim(removal, note->string, folder ? folder : shown, error))
        return false;
    sweep_add_run(&removal->sweep, note->string, note);
    text_print(stdout, "%s %s", removal->sweep.dry_run ? "would forget" : "forgot", shown);
    if (folder)
        text_print(stdout, ", which is no longer at %s; if it was moved, `trialbox rm` it there",
                   folder);
    putchar('\n');
    return true;
}

static bool forget_missing(Removal *removal, const char *path, Error *error) {
    AUTO_FREE char *absolute = path_resolve(path);
    bool known = false;
    JSON_EACH (note, removal->notes) {
        AUTO_STRINGS folders = {0};
        if (!note_has_folder(note, absolute))
            continue;
        if (!note_locate(&removal->neighbours, note, &folders, error))
            return false;
        if (folders.count)
            return fail(error, "the run that was at %s is now at %s", path, folders.items[0]);
        if (!(known = forget(removal, note, error)))
            return false;
    }
    return known || fail(error, "%s is not there, and was not a run of yours", path);
}

/* A copy of the run that the store knows of keeps what the run needs. */
static bool remove_named(Removal *removal, const char *path, Error *error) {
    AUTO_RUN_FOLDER folder = {0};
    if (access(path, F_OK) < 0 && errno == ENOENT)
        return forget_missing(removal, path, error);
    if (!run_folder_open(path, &folder, error))
        return false;
    const char *id = lock_id(folder.recorded);
    const cJSON *note = find_note(removal, id);
    const char *copy = NULL;
    JSON_EACH (other, json_get(note, "folders"))
        if (cJSON_IsString(other) && !same_text(other->valuestring, folder.path) &&
            folder_holds_run(other->valuestring, id))
            copy = other->valuestring;
    if (!check_at_rest(removal, &folder, error) || !delete_folder(removal, &folder, !copy, error))
        return false;
    if (copy)
        text_print(stdout, "its inputs stay in your store for its copy %s\n", copy);
    else
        sweep_add_run(&removal->sweep, id, note);
    return true;
}

void removal_add_folder(Removal *removal, const char *path) {
    Error error;
    if (!remove_named(removal, path, &error))
        tell_fault(removal, &error);
}

/* Removes the run's folders that nothing was added to since `before`, and with the last the run. */
static bool remove_noted(Removal *removal, const cJSON *note, double before, Error *error) {
    AUTO_STRINGS folders = {0};
    if (!note_locate(&removal->neighbours, note, &folders, error))
        return false;
    if (!folders.count && json_number(note, "time", 0) + 1 <= before)
        return forget(removal, note, error);
    if (!folders.count && note_first_folder(note))
        text_print(stdout,
                   "keeping the inputs of %s, which was moved or deleted; if it is gone for good, "
                   "`trialbox rm` that path\n",
                   note_first_folder(note));
    size_t removed = 0;
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_RUN_FOLDER folder = {0};
        if (!run_folder_open(folders.items[i], &folder, error))
            return false;
        if (run_folder_time(&folder) >= before)
            continue;
        /* One that is at work elsewhere is not old, nor one whose last rows have just come in. */
        bool rests = check_at_rest(removal, &folder, error);
        if (before != WHENEVER && (!rests || run_folder_time(&folder) >= before))
            continue;
        if (!delete_folder(removal, &folder, removed + 1 == folders.count, error))
            return false;
        removed++;
    }
    if (removed && removed == folders.count)
        sweep_add_run(&removal->sweep, note->string, note);
    return true;
}

static int compare_places(const void *left, const void *right) {
    const char *a = note_first_folder(*(const cJSON *const *)left),
               *b = note_first_folder(*(const cJSON *const *)right);
    return strcmp(b ? b : "", a ? a : "");
}

/* In reverse order of their paths, so that a run within another's folder goes first. */
static void remove_each(Removal *removal, const char *file, double before) {
    AUTO_FREE const cJSON **chosen = NULL;
    size_t count = 0;
    JSON_EACH (note, removal->notes)
        if (!file || same_text(file, json_text(note, "file", "")))
            *APPEND(chosen, count) = note;
    if (count)
        qsort(chosen, count, sizeof(cJSON *), compare_places);
    for (size_t i = 0; i < count; i++) {
        Error error;
        Digest id;
        /* A run that is at work is not old, however long its last trial takes. */
        if (!file && digest_parse(chosen[i]->string, &id) &&
            store_run_is_live(&removal->store, &id))
            continue;
        if (!remove_noted(removal, chosen[i], before, &error))
            tell_fault(removal, &error);
    }
}

static bool find_experiment(const Removal *removal, const char *wanted, Strings *files,
                            Error *error) {
    AUTO_JSON *checked =
        removal->store.path ? store_read_notes(&removal->store, EXPERIMENT_NOTES, error) : NULL;
    AUTO_FREE char *path = path_resolve(wanted);
    Suggestion suggestion = {.word = wanted};
    for (int i = 0; i < 2; i++) {
        JSON_EACH (note, i ? checked : removal->notes) {
            const char *file = json_text(note, "file", ""), *name = json_text(note, "name", "");
            suggestion_consider(&suggestion, name);
            if ((same_text(file, path) || same_text(name, wanted)) && !strings_contain(files, file))
                strings_add(files, file);
        }
    }
    if (files->count > 1)
        return fail(error,
                    "several experiments are called \"%s\"; name one by its file, such as %s or %s",
                    wanted, files->items[0], files->items[1]);
    return files->count || fail(error, "your store knows no experiment \"%s\"%s", wanted,
                                suggestion_phrase(&suggestion).text);
}

void removal_add_experiment(Removal *removal, const char *wanted) {
    AUTO_STRINGS files = {0};
    Error error;
    if (!find_experiment(removal, wanted, &files, &error)) {
        tell_fault(removal, &error);
        return;
    }
    remove_each(removal, files.items[0], WHENEVER);
    sweep_add_experiment(&removal->sweep, files.items[0]);
}

void removal_add_expired(Removal *removal, uint64_t age) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    remove_each(removal, NULL,
                (double)now.tv_sec + (double)now.tv_nsec / 1e9 - (double)age / SECOND);
}

bool removal_finish(Removal *removal, Error *error) {
    const Sweep *sweep = &removal->sweep;
    if (removal->store.path && !sweep_finish(&removal->sweep, error))
        return false;
    printf("%s %zu %s of the store, %s", sweep->dry_run ? "would remove" : "removed",
           sweep->removed, sweep->removed == 1 ? "entry" : "entries",
           format_size(sweep->bytes).text);
    if (sweep->in_use)
        printf("; %zu that other commands are using stay until the next `trialbox gc`",
               sweep->in_use);
    putchar('\n');
    return true;
}

void removal_close(Removal *removal) {
    sweep_free(&removal->sweep);
    json_free(&removal->notes);
    free(removal->by_id);
    pins_free(&removal->ancestors);
    pins_free(&removal->neighbours);
    store_close(&removal->store);
}
