#include "store/store.h"

#include "base/files.h"
#include "base/process.h"
#include "site/store_size.h"
#include "store/draft.h"

#include <errno.h>
#include <search.h>
#include <sys/file.h>

typedef struct {
    Digest recipe, layer;
    char *path;
} Sealed;

bool store_open(const Site *site, Store *store, Error *error) {
    *store =
        (Store){.path = format_text("%s/%u", site->policy->store, getuid()), .drafts_lock = -1};
    store->folder = open(store->path, FOLDER_FLAGS);
    if (store->folder < 0) {
        if (!process_run(&(Program){.argv = ARGV(HELPER_PATH, "store")}, NULL, NULL, error))
            return false;
        store->folder = open(store->path, FOLDER_FLAGS);
    }
    struct stat status;
    if (store->folder < 0 || fstat(store->folder, &status) < 0)
        return fail_errno(error, "can't open your store %s", store->path);
    store->group = status.st_gid;
    return true;
}

char *store_layer_path(const Store *store, const Digest *layer) {
    return format_text("%s/layers/%s", store->path, layer->hex);
}

bool store_has_layer(const Store *store, const Digest *layer) {
    AUTO_FREE char *path = format_text("layers/%s", layer->hex);
    return faccessat(store->folder, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static int compare_recipes(const void *left, const void *right) {
    return strcmp(((const Sealed *)left)->recipe.hex, ((const Sealed *)right)->recipe.hex);
}

bool store_recall(const Store *store, const Digest *recipe, Digest *layer) {
    Sealed **sealed = tfind(&(Sealed){.recipe = *recipe}, &store->sealed, compare_recipes);
    if (sealed) {
        *layer = (*sealed)->layer;
        return true;
    }
    char target[128] = "";
    AUTO_FREE char *path = format_text("recipes/%s", recipe->hex);
    return readlinkat(store->folder, path, target, sizeof target - 1) > 0 &&
           digest_parse(path_name(target), layer) && store_has_layer(store, layer);
}

/* What a killed process left is no longer locked. */
static void remove_abandoned_drafts(int drafts) {
    AUTO_STRINGS names = {0};
    Error ignored;
    folder_list(drafts, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int fd = openat(drafts, names.items[i], FOLDER_FLAGS);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_tree(drafts, names.items[i], &ignored);
    }
}

static bool make_drafts_folder(Store *store, Error *error) {
    const char *folders[] = {"layers", "recipes", "drafts", "mirrors"};
    for (size_t i = 0; i < LENGTH(folders); i++)
        if (mkdirat(store->folder, folders[i], 0700) < 0 && errno != EEXIST)
            return fail_errno(error, "can't write to your store %s", store->path);
    AUTO_CLOSE int drafts = openat(store->folder, "drafts", FOLDER_FLAGS);
    AUTO_FREE char *path = format_text("%s/drafts/XXXXXX", store->path);
    /* Under this lock no other process is between making its folder and locking it. */
    if (drafts < 0 || flock(drafts, LOCK_EX) < 0 || !mkdtemp(path) ||
        (store->drafts_lock = open(path, FOLDER_FLAGS)) < 0 ||
        flock(store->drafts_lock, LOCK_EX) < 0)
        return fail_errno(error, "can't write to your store %s", store->path);
    remove_abandoned_drafts(drafts);
    store->drafts = copy_text(path);
    return true;
}

bool draft_start(Store *store, Draft *draft, Error *error) {
    *draft = (Draft){0};
    if (!store->drafts && !make_drafts_folder(store, error))
        return false;
    draft->store = store;
    draft->path = format_text("%s/%zu", store->drafts, store->draft_count++);
    draft->root = mkdir(draft->path, 0700) < 0 ? -1 : open(draft->path, FOLDER_FLAGS);
    draft->planter = planter_start(draft->root, true);
    return draft->root >= 0 || fail_errno(error, "%s", draft->path);
}

bool draft_seal(Draft *draft, const Digest *recipe, const Digest *name, Error *error) {
    Sealed *sealed = allocate(1, sizeof *sealed);
    *sealed = (Sealed){*recipe, *name, draft->path};
    Sealed **kept = tsearch(sealed, &draft->store->sealed, compare_recipes);
    if (kept && *kept == sealed)
        draft->path = NULL;
    else
        free(sealed);
    return kept || fail(error, "out of memory");
}

void draft_discard(Draft *draft) {
    Error ignored;
    if (!draft->store)
        return;
    planter_finish(&draft->planter);
    close_descriptor(&draft->root);
    if (draft->path)
        remove_tree(AT_FDCWD, draft->path, &ignored);
    free(draft->path);
    *draft = (Draft){0};
}

static void free_sealed(void *sealed) {
    free(((Sealed *)sealed)->path);
    free(sealed);
}

/* Another process may have made the same layer meanwhile; either serves. */
static bool publish(const Store *store, const Sealed *sealed, Error *error) {
    AUTO_FREE char *target = format_text("../layers/%s", sealed->layer.hex);
    AUTO_FREE char *link = format_text("%s.link", sealed->path);
    AUTO_FREE char *recipe = format_text("recipes/%s", sealed->recipe.hex);
    if ((renameat2(AT_FDCWD, sealed->path, store->folder, target + 3, RENAME_NOREPLACE) < 0 &&
         errno != EEXIST) ||
        symlink(target, link) < 0 || renameat(AT_FDCWD, link, store->folder, recipe) < 0)
        return fail_errno(error, "can't write to your store %s", store->path);
    return true;
}

bool store_commit(Store *store, Error *error) {
    if (store->sealed && !store_size_check(store->path, error))
        return false;
    if (store->sealed && syncfs(store->folder) < 0)
        return fail_errno(error, "can't write to your store %s", store->path);
    while (store->sealed) {
        Sealed *sealed = *(Sealed **)store->sealed;
        if (!publish(store, sealed, error))
            return false;
        tdelete(sealed, &store->sealed, compare_recipes);
        free_sealed(sealed);
    }
    return true;
}

void store_close(Store *store) {
    Error ignored;
    if (!store->path)
        return;
    tdestroy(store->sealed, free_sealed);
    if (store->drafts)
        remove_tree(AT_FDCWD, store->drafts, &ignored);
    close_descriptor(&store->drafts_lock);
    close_descriptor(&store->folder);
    free(store->drafts);
    free(store->path);
    *store = (Store){0};
}
