/* An image of a Debian suite. The host's apt downloads the packages and checks their signatures;
 * they are installed in a sandbox with no network. */
#include "rootfs/obtain_image.h"

#include "rootfs/builder.h"
#include "rootfs/image/import.h"
#include "util/files.h"
#include "util/process.h"

#include <ctype.h>

#define SCRIPTS DATA_DIR "/debian"
#define BASE_SIZE (130 * MIB) /* about, with no further package */
/* Raise it when the scripts would give another image. */
#define CACHE_KEY_VERSION "2"

static bool check_word(const char *word, const char *what, Error *error) {
    bool ok = isalnum((unsigned char)*word) && !word[strspn(word, ALPHANUMERIC ".+-:=~")];
    return ok || fail(error, "\"%.100s\" is not the name of a %s", word, what);
}

static bool download(const ImageSource *source, const char *folder, Error *error) {
    AUTO_STRINGS argv = {};
    strings_add(&argv, SCRIPTS "/download");
    strings_add_each(&argv, ARGV(folder, source->what, source->mirror ? source->mirror : "",
                                 source->keyring ? source->keyring : ""));
    strings_add_all(&argv, &source->packages);
    if (source->log)
        text_print(source->log, "downloading Debian %s\n", source->what);
    return process_run(&(Program){.argv = (const char *const *)argv.items}, nullptr, nullptr,
                       error) ||
           fail_within(error, "can't download Debian %s", source->what);
}

/* Enough for dpkg to run: each package's files, with no script run. `packages` holds their data. */
static bool extract(MemTree *memtree, MemTree *packages, const char *folder, Error *error) {
    AUTO_FREE char *root = path_join(folder, "root");
    AUTO_FREE char *tars = path_join(folder, "tars");
    AUTO_CLOSE int list = open(tars, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    if (!memtree_add_outside(memtree, root, "", nullptr, nullptr, error) ||
        !folder_list(list, &names, error))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int fd = openat(list, names.items[i], O_RDONLY | O_CLOEXEC);
        if (!memtree_unpack(packages, fd, error) ||
            !memtree_merge_children(memtree, memtree->root, packages->root, &NO_OVERRIDES, error))
            return fail_within(error, "%s", names.items[i]);
        node_clear(packages->root);
    }
    return true;
}

static bool extract_packages(Store *store, const ImageSource *source, Image *image, Error *error) {
    AUTO_STAGING folder = {};
    AUTO_MEMTREE memtree = memtree_empty(store);
    AUTO_MEMTREE packages = memtree_empty(store);
    return staging_start(store, &folder, error) && download(source, folder.path, error) &&
           extract(&memtree, &packages, folder.path, error) &&
           memtree_finalize(&memtree, nullptr, image, error);
}

static bool check_source(const ImageSource *source, Error *error) {
    const Site *site = site_load(error);
    bool ok = site && site_check_root(site, error) && check_word(source->what, "suite", error);
    for (size_t i = 0; ok && i < source->packages.count; i++)
        ok = check_word(source->packages.items[i], "package", error);
    return ok;
}

static Digest cache_key_of(const ImageSource *source) {
    Hasher hasher = hasher_of("debian " CACHE_KEY_VERSION);
    hasher_add_text(&hasher, source->what);
    hasher_add_text(&hasher, source->mirror ? source->mirror : "");
    hasher_add_text(&hasher, source->keyring ? source->keyring : "");
    hasher_add_strings(&hasher, &source->packages);
    return hasher_finish(&hasher);
}

bool debian_build(Store *store, const ImageSource *source, Image *image, Error *error) {
    Digest cache_key = cache_key_of(source);
    uint64_t deadline = source_deadline(source);
    if (!source->fresh && image_cache_lookup(store, &cache_key, image))
        return true;
    AUTO_IMAGE extracted = {};
    AUTO_MEMTREE memtree = {};
    AUTO_STRINGS argv = {};
    strings_add(&argv, "/bootstrap/install");
    BuildCommand command = {.argv = &argv};
    Builder builder = {.limits = source->limits, .commands = &command, .command_count = 1};
    if (!check_source(source, error) || !extract_packages(store, source, &extracted, error) ||
        !memtree_load(store, &extracted, &memtree, error))
        return false;
    if (source->log)
        text_print(source->log, "installing\n");
    return (change_in_builder(&extracted, &builder, deadline, &memtree, error) ||
            fail_within(error, "can't install Debian %s", source->what)) &&
           memtree_finalize(&memtree, &cache_key, image, error);
}

bool debian_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate,
                     Error *error) {
    AUTO_IMAGE image = {};
    Digest cache_key = cache_key_of(source);
    estimate->ready = image_cache_lookup(store, &cache_key, &image);
    if (estimate->ready)
        return true;
    estimate->bytes = BASE_SIZE;
    estimate->partial = source->packages.count;
    return check_source(source, error);
}
