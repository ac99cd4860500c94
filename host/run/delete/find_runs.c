#include "run/delete/find_runs.h"

#include "run/delete/folder.h"
#include "run/lock.h"
#include "util/files.h"

bool folder_holds_run(const char *path, const char *id) {
    AUTO_RUN_FOLDER folder = {};
    return run_folder_open(path, &folder, IGNORED) && same_text(lock_id(folder.recorded), id);
}

/* Finds a run that was renamed. Each parent is read once. */
static const char *find_beside(StringMap *siblings, const char *missing, const char *id) {
    AUTO_FREE char *parent = path_parent(missing);
    AUTO_STRINGS names = {};
    if (!map_get(siblings, parent)) {
        AUTO_CLOSE int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        folder_list(fd, &names, IGNORED);
        map_set(siblings, parent, "");
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(parent, names.items[i]);
        AUTO_RUN_FOLDER folder = {};
        if (run_folder_open(path, &folder, IGNORED))
            map_set(siblings, lock_id(folder.recorded), folder.path);
    }
    const char *found = map_get(siblings, id);
    return found && folder_holds_run(found, id) ? found : nullptr;
}

bool root_find_folders(StringMap *siblings, const cJSON *root, Strings *folders, Error *error) {
    JSON_EACH (folder, json_get(root, "folders")) {
        const char *path = json_as_text(folder);
        AUTO_FREE char *plan = path_join(path, "run.json");
        if (access(plan, R_OK) < 0 && errno != ENOENT && errno != ENOTDIR)
            return fail_errno(error, "%s", path);
        if (folder_holds_run(path, root->string))
            strings_add(folders, path);
    }
    JSON_EACH (folder, json_get(root, "folders")) {
        const char *found = folders->count || !cJSON_IsString(folder)
                                ? nullptr
                                : find_beside(siblings, folder->valuestring, root->string);
        if (found)
            strings_add(folders, found);
    }
    return true;
}

const char *root_first_folder(const cJSON *root) {
    const cJSON *folder = json_first(json_get(root, "folders"));
    return cJSON_IsString(folder) ? folder->valuestring : nullptr;
}

char *path_resolve(const char *path) {
    char *found = realpath(path, nullptr);
    AUTO_FREE char *clean = copy_text(path);
    for (size_t end = strlen(clean); end > 1 && clean[end - 1] == '/';)
        clean[--end] = '\0';
    AUTO_FREE char *parent = path_parent(clean);
    if (found || same_text(parent, clean))
        return found ? found : copy_text(clean);
    AUTO_FREE char *above = path_resolve(parent);
    return path_join(above, path_name(clean));
}
