#include "results/attempts.h"

#include "results/run_folder.h"
#include "util/files.h"

#include <errno.h>

/* Goes through a trial's attempts up to the one with this row, which may be nullptr. Returns the
 * path within the run's folder of that one, or else of the first that is free. */
static char *search(const char *run_folder, const char *id, const cJSON *row, bool *found) {
    for (size_t number = 1;; number++) {
        char *relative = format_text("attempts/%s/%zu", id, number);
        AUTO_FREE char *path = path_join(run_folder, relative);
        if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            return relative;
        AUTO_FREE char *file = path_join(path, "row.json");
        AUTO_JSON *kept = row ? json_read_file(file, ROW_SIZE_MAX + 1, IGNORED) : nullptr;
        if ((*found = kept && cJSON_Compare(kept, row, true)))
            return relative;
        free(relative);
    }
}

char *attempt_find(const char *run_folder, const char *id, const cJSON *row) {
    bool found = false;
    AUTO_FREE char *relative = search(run_folder, id, row, &found);
    return found ? copy_text(relative) : nullptr;
}

bool attempt_keep(const char *run_folder, const char *id, const char *files, const cJSON *row,
                  Error *error) {
    AUTO_FREE char *kept = row ? attempt_find(run_folder, id, row) : nullptr;
    if (row && !kept) {
        AUTO_FREE char *file = path_join(files, "row.json");
        AUTO_FCLOSE FILE *out = folder_make_all(files, 0777, error) ? fopen(file, "we") : nullptr;
        if (out)
            json_write_line(out, row);
        if (!out || fflush(out) != 0 || ferror(out))
            return fail_errno(error, "can't write %s", file);
    }
    if (access(files, F_OK) < 0)
        return true;
    AUTO_FREE char *relative = search(run_folder, id, nullptr, &(bool){false});
    AUTO_FREE char *place = path_join(run_folder, relative);
    AUTO_FREE char *parent = path_parent(place);
    return folder_make_all(parent, 0777, error) &&
           (rename(files, place) == 0 || fail_errno(error, "can't move %s", files));
}

bool attempt_restore(const char *run_folder, const char *id, const cJSON *row, Error *error) {
    AUTO_FREE char *relative = attempt_find(run_folder, id, row);
    AUTO_FREE char *files = format_text("%s/trials/%s", run_folder, id);
    if (!relative)
        return true;
    if (!attempt_keep(run_folder, id, files, nullptr, error))
        return false;
    /* The later ones move down, so that the numbers have no gap. */
    for (size_t number = strtoul(path_name(relative), nullptr, 10);; number++) {
        AUTO_FREE char *to = files;
        files = format_text("%s/attempts/%s/%zu", run_folder, id, number);
        if (rename(files, to) < 0)
            return errno == ENOENT || fail_errno(error, "can't move %s", files);
    }
}

bool attempts_enclose(const char *shard_folder, const char *id, Error *error) {
    AUTO_FREE char *from = format_text("%s/attempts/%s", shard_folder, id);
    AUTO_FREE char *files = run_folder_trial_path(shard_folder, id, "");
    AUTO_FREE char *to = path_join(files, "attempts");
    return folder_make_all(files, 0777, error) &&
           (rename(from, to) == 0 || errno == ENOENT || fail_errno(error, "can't move %s", from));
}

bool attempts_take_out(const char *run_folder, const char *id, const char *files, Error *error) {
    AUTO_FREE char *path = path_join(files, "attempts");
    AUTO_CLOSE int folder = open(path, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    bool ok = folder < 0 || folder_list(folder, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        AUTO_FREE char *attempt = path_join(path, names.items[i]);
        ok = attempt_keep(run_folder, id, attempt, nullptr, error);
    }
    return ok && (folder < 0 || remove_tree(AT_FDCWD, path, error));
}
