#include "rootfs/owners.h"

const Owner *owners_find(const Owners *owners, const char *path) {
    return map_lookup(owners, path, strlen(path));
}

void owners_put(Owners *owners, const char *path, uint32_t uid, uint32_t gid, mode_t mode) {
    size_t length = strlen(path), number = map_add(owners, path, length);
    Owner *owner = owners->entries[number].value;
    if (!owner) {
        owner = owners->entries[number].value = allocate(1, sizeof *owner + length + 1);
        memcpy(owner->path, path, length + 1);
    }
    owner->uid = uid;
    owner->gid = gid;
    owner->mode = mode & 07777;
}

void owners_filter(Owners *owners, bool (*keep)(const Owner *owner, void *context), void *context) {
    AUTO_STRINGS paths = {};
    map_list_keys(owners, &paths);
    for (size_t i = 0; i < paths.count; i++)
        if (!keep(owners_find(owners, paths.items[i]), context))
            map_remove(owners, paths.items[i], strlen(paths.items[i]));
}

bool owners_read(Owners *owners, const Buffer *list, Error *error) {
    if (!list->length)
        return true;
    AUTO_FCLOSE FILE *stream = fmemopen(list->data, list->length, "r");
    Entry entry;
    int state;
    if (!stream)
        return fail_errno(error, "can't read a list of owners");
    while ((state = entry_read(stream, TREE_OWNERS, &entry, error)) > 0)
        owners_put(owners, entry.path, entry.uid, entry.gid, entry.mode | entry.set_id);
    return state == 0;
}

void owners_write(const Owners *owners, bool (*wanted)(const Owner *owner, void *context),
                  void *context, Buffer *list) {
    AUTO_FREE size_t *sorted = map_sorted(owners);
    for (size_t i = 0; i < owners->count; i++) {
        const Owner *owner = owners->entries[sorted[i]].value;
        if (!wanted || wanted(owner, context))
            tree_append_owner(list, owner->path, owner->uid, owner->gid, owner->mode);
    }
}

bool owner_has_mode(const Owner *owner, const struct stat *status) {
    return S_ISLNK(status->st_mode) || (status->st_mode & 07777) == owner->mode;
}
