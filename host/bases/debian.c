#include "bases/debian.h"

#include "base/files.h"
#include "base/process.h"
#include "dockerfile/change.h"
#include "images/import.h"
#include "images/source.h"

#include <ctype.h>

#define SCRIPTS DATA_DIR "/debian"

static bool check_word(const char *word, const char *what, Error *error) {
    bool sound = isalnum((unsigned char)*word);
    for (const char *c = word; sound && *c; c++)
        sound = isalnum((unsigned char)*c) || strchr(".+-:=~", *c);
    return sound || fail(error, "\"%.100s\" is not the name of a %s", word, what);
}

static bool download(const Suite *suite, const char *folder, Error *error) {
    AUTO_STRINGS argv = {0};
    const char *words[] = {SCRIPTS "/download", folder, suite->suite,
                           suite->mirror ? suite->mirror : "",
                           suite->keyring ? suite->keyring : ""};
    for (size_t i = 0; i < LENGTH(words); i++)
        strings_add(&argv, words[i]);
    strings_add_all(&argv, &suite->packages);
    text_print(suite->log, "downloading Debian %s\n", suite->suite);
    return process_run(&(Program){.argv = (const char *const *)argv.items}, NULL, NULL, error) ||
           fail_within(error, "can't download Debian %s", suite->suite);
}

/* Enough for dpkg to run: each package's files, with no script run. `packages` holds their data. */
static bool extract(Sketch *sketch, Sketch *packages, const char *folder, Error *error) {
    AUTO_FREE char *root = path_join(folder, "root");
    AUTO_FREE char *tars = path_join(folder, "tars");
    AUTO_CLOSE int list = open(tars, FOLDER_FLAGS);
    AUTO_STRINGS names = {0};
    if (!sketch_add_outside(sketch, root, "", NULL, NULL, error) ||
        !folder_list(list, &names, error))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int fd = openat(list, names.items[i], O_RDONLY | O_CLOEXEC);
        if (!sketch_unpack(packages, fd, NULL, error) ||
            !sketch_merge_children(sketch, sketch->root, packages->root, &NO_OVERRIDES, error))
            return fail_within(error, "%s", names.items[i]);
        node_clear(packages->root);
    }
    return true;
}

static bool first_stage(Store *store, const Suite *suite, Image *image, Error *error) {
    AUTO_DRAFT folder = {0};
    AUTO_SKETCH sketch = sketch_empty(store);
    AUTO_SKETCH packages = sketch_empty(store);
    return draft_start(store, &folder, error) && download(suite, folder.path, error) &&
           extract(&sketch, &packages, folder.path, error) &&
           sketch_seal(&sketch, NULL, image, error);
}

bool debian_build(Store *store, const Suite *suite, Image *image, Error *error) {
    const Site *site = site_load(error);
    if (!site || !site_check_root(site, error) || !check_word(suite->suite, "suite", error))
        return false;
    for (size_t i = 0; i < suite->packages.count; i++)
        if (!check_word(suite->packages.items[i], "package", error))
            return false;
    uint64_t deadline = source_deadline(&(ImageSource){.limits = suite->limits});
    AUTO_IMAGE extracted = {0};
    AUTO_SKETCH sketch = {0};
    AUTO_STRINGS argv = {0};
    strings_add(&argv, "/bootstrap/install");
    WorkshopCommand command = {.argv = &argv};
    Workshop workshop = {.limits = suite->limits, .commands = &command, .command_count = 1};
    if (!first_stage(store, suite, &extracted, error) ||
        !sketch_load(store, &extracted, &sketch, error))
        return false;
    text_print(suite->log, "installing\n");
    return (change_in_workshop(&extracted, &workshop, deadline, &sketch, error) ||
            fail_within(error, "can't install Debian %s", suite->suite)) &&
           sketch_seal(&sketch, NULL, image, error);
}
