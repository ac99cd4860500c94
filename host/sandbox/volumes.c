/* Folders that the sandboxes of a group share. The helper mounts them empty. As in Docker, a volume
 * then gets what the first image with any files at its path has there, and their owners. */
#include "sandbox/internal.h"
#include "util/archive/archive.h"
#include "util/files.h"

#include <assert.h>

typedef struct {
    Sandbox *sandbox;
    const SandboxSpec *spec;
    const Volume *volume;
} Mount;

void volumes_free(Volumes *volumes) {
    for (size_t i = 0; i < volumes->count; i++) {
        free(volumes->items[i].name);
        free(volumes->items[i].path);
    }
    free(volumes->items);
    *volumes = (Volumes){};
}

bool volumes_offer(Sandbox **sandboxes, size_t count, Error *error) {
    AUTO_FREE char *device = keeper_find_scratch(sandboxes[0], error);
    if (!device)
        return false;
    if (!starts_with(device, "loop"))
        return fail(error, "volumes need a scratch on disk, and /sys to find it");
    for (size_t i = 1; i < count; i++)
        snprintf(sandboxes[i]->volume_loop, sizeof sandboxes[i]->volume_loop, "%s",
                 device + strlen("loop"));
    return true;
}

static FILE *open_buffer(const Buffer *buffer) {
    return buffer && buffer->length ? fmemopen(buffer->data, buffer->length, "r") : nullptr;
}

static void add_owner(Buffer *owners, const char *path, const Entry *entry) {
    tree_append_owner(owners, path, entry->uid, entry->gid, entry->mode | entry->set_id);
}

bool volumes_apply_other_owners(Sandbox *sandbox, const SandboxSpec *spec, Error *error) {
    if (!spec->volumes.count)
        return transfer_owners(sandbox, spec->owners, error);
    AUTO_BUFFER outside = {};
    AUTO_FCLOSE FILE *all = open_buffer(spec->owners);
    for (Entry entry; entry_read(all, TREE_OWNERS, &entry, error) > 0;) {
        bool is_covered = false;
        for (size_t i = 0; i < spec->volumes.count; i++)
            is_covered |= path_within(entry.path, spec->volumes.items[i].path + 1) != nullptr;
        if (!is_covered)
            add_owner(&outside, entry.path, &entry);
    }
    return transfer_owners(sandbox, &outside, error);
}

/* What one sandbox has at a volume's path, on its way to another that can write there. */
typedef struct {
    Mount from, to;
    Buffer tree;        /* as init sent it */
    Buffer owners;      /* for `to` */
    bool is_first_try;  /* at this volume */
    bool has_any_files; /* then the volume is filled */
} Seed;

static void seed_free(Seed *seed) {
    buffer_free(&seed->tree);
    buffer_free(&seed->owners);
}

static void add_seed_owner(Seed *seed, const char *inside, const Entry *entry) {
    AUTO_FREE char *path = path_join(seed->to.volume->path, inside);
    add_owner(&seed->owners, path + 1, entry);
}

/* A TreeSource. A folder like those that are made as mount points must not undo the owner that an
 * earlier image gave an empty volume. */
static bool write_files(FILE *stream, void *context, Error *error) {
    Seed *seed = context;
    AUTO_FCLOSE FILE *tree = open_buffer(&seed->tree);
    Entry entry;
    int state = 0;
    while (tree && (state = entry_read(tree, TREE_OWNERS, &entry, error)) > 0) {
        const char *inside = entry.path + strcspn(entry.path, "/");
        inside += *inside == '/';
        if (*inside || seed->is_first_try || entry.uid || entry.gid || entry.mode != 0755)
            add_seed_owner(seed, inside, &entry);
        if (!*inside)
            continue;
        seed->has_any_files = true;
        memmove(entry.path, inside, strlen(inside) + 1);
        tree_write_entry(stream, &entry);
        if (!tree_copy_data(tree, entry.size, stream, error))
            return false;
    }
    return state == 0;
}

static bool copy_seed(Seed *seed, Error *error) {
    const Mount *from = &seed->from, *to = &seed->to;
    if (!transfer_seed(from->sandbox, from->volume->path, &seed->tree, error) ||
        !sandbox_extract(to->sandbox, to->volume->path, false, write_files, seed, error))
        return false;
    AUTO_FCLOSE FILE *owners = open_buffer(from->spec->owners);
    for (Entry entry; owners && entry_read(owners, TREE_OWNERS, &entry, error) > 0;)
        if (path_within(entry.path, from->volume->path + 1))
            add_seed_owner(seed, path_within(entry.path, from->volume->path + 1), &entry);
    return !to->spec->root || transfer_owners(to->sandbox, &seed->owners, error);
}

/* `mounts` begins with the volume's first. */
static bool seed_volume(const Mount *mounts, size_t count, Error *error) {
    const char *name = mounts->volume->name;
    const Mount *writer = nullptr;
    for (const Mount *mount = mounts; mount < mounts + count; mount++)
        if (same_text(mount->volume->name, name) && !mount->volume->read_only &&
            (!writer || !writer->spec->root))
            writer = mount;
    assert(writer); /* the plan has made sure */
    for (const Mount *mount = mounts; mount < mounts + count; mount++) {
        AUTO(seed_free) Seed seed = {*mount, *writer, .is_first_try = mount == mounts};
        if (same_text(mount->volume->name, name) && !copy_seed(&seed, error))
            return fail_within(error, "can't fill the volume \"%s\"", name);
        if (seed.has_any_files)
            break;
    }
    return true;
}

/* The first sandbox comes last, as an agent's starts after its containers. */
bool volumes_seed(const SandboxSpec *specs, Sandbox **sandboxes, size_t count, Error *error) {
    AUTO_FREE Mount *mounts = nullptr;
    AUTO_STRINGS seeded = {};
    size_t mount_count = 0;
    for (size_t i = 1; i <= count; i++) {
        const SandboxSpec *spec = &specs[i % count];
        for (size_t j = 0; j < spec->volumes.count; j++)
            *APPEND(mounts, mount_count) =
                (Mount){sandboxes[i % count], spec, &spec->volumes.items[j]};
    }
    /* Had the holder ended meanwhile, its loop device could be another trial's by now. */
    for (size_t i = 0; i < count; i++)
        if (specs[i].volumes.count && !*sandboxes[i]->volume_loop &&
            !volumes_offer(&sandboxes[i], 1, error))
            return false;
    for (size_t i = 0; i < mount_count; i++) {
        if (strings_contain(&seeded, mounts[i].volume->name))
            continue;
        strings_add(&seeded, mounts[i].volume->name);
        if (!seed_volume(&mounts[i], mount_count - i, error))
            return false;
    }
    return true;
}
