#include "rootfs/inputs/library.h"

#include "units.h"
#include "util/files.h"

#include <ctype.h>
#include <sys/file.h>

char *user_config_folder(void) {
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (config && *config == '/')
        return path_join(config, "trialbox");
    return home && *home == '/' ? path_join(home, ".config/trialbox") : nullptr;
}

cJSON *library_load(Error *error) {
    AUTO_FREE char *folder = user_config_folder();
    AUTO_FREE char *path = folder ? path_join(folder, "library.json") : nullptr;
    if (!path || access(path, F_OK) < 0)
        return cJSON_CreateObject();
    cJSON *library = json_read_file(path, 16 * MIB, error);
    if (library && !cJSON_IsObject(library)) {
        error_set(error, "%s: must be an object", path);
        json_free(&library);
    }
    return library;
}

bool library_change(const char *name, cJSON *entry, Error *error) {
    AUTO_JSON *owned = entry;
    AUTO_FREE char *folder = user_config_folder();
    if (!folder)
        return fail(error, "the library needs HOME or XDG_CONFIG_HOME to be set");
    if (!folder_make_all(folder, 0700, error))
        return false;
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_CLOEXEC);
    flock(lock, LOCK_EX);
    AUTO_JSON *library = library_load(error);
    if (!library)
        return false;
    if (!entry && !json_get(library, name))
        return fail(error, "\"%s\" is not in your library%s", name,
                    library_suggest(library, name).text);
    if (entry && json_get(library, name))
        return fail(error, "\"%s\" is in your library already; remove it first", name);
    cJSON_DeleteItemFromObjectCaseSensitive(library, name);
    json_set_copy(library, name, owned);
    AUTO_FREE char *path = path_join(folder, "library.json");
    /* A URL may hold a password. */
    mode_t mask = umask(077);
    bool saved = json_write_file(path, library, error);
    umask(mask);
    return saved;
}

bool library_name_is_valid(const char *name) {
    return isalnum((unsigned char)*name) && !strpbrk(name, "/: \t\n");
}

Phrase library_suggest(const cJSON *library, const char *name) {
    Suggestion suggestion = {.word = name};
    JSON_EACH (entry, library)
        suggestion_consider(&suggestion, entry->string);
    return suggestion_phrase(&suggestion);
}
