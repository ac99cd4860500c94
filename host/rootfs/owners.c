#include "rootfs/owners.h"

#include <search.h>

typedef struct {
    const Owner **items;
    size_t count;
} Listed;

static int compare_paths(const void *left, const void *right) {
    return strcmp(((const Owner *)left)->path, ((const Owner *)right)->path);
}

static void free_owner(void *owner) {
    free(((Owner *)owner)->path);
    free(owner);
}

const Owner *owners_find(const Owners *owners, const char *path) {
    Owner **found = tfind(&(Owner){.path = (char *)path}, &owners->tree, compare_paths);
    return found ? *found : NULL;
}

void owners_put(Owners *owners, const char *path, uint32_t uid, uint32_t gid, mode_t mode) {
    Owner *owner = (Owner *)owners_find(owners, path);
    if (!owner) {
        owner = allocate(1, sizeof *owner);
        owner->path = copy_text(path);
        tsearch(owner, &owners->tree, compare_paths);
    }
    *owner = (Owner){owner->path, uid, gid, mode & 07777};
}

static void list_node(const void *node, VISIT visit, void *context) {
    Listed *listed = context;
    if (visit == postorder || visit == leaf)
        *APPEND(listed->items, listed->count) = *(const Owner *const *)node;
}

void owners_filter(Owners *owners, bool (*keep)(const Owner *owner, void *context), void *context) {
    Listed listed = {0};
    twalk_r(owners->tree, list_node, &listed);
    for (size_t i = 0; i < listed.count; i++) {
        if (keep(listed.items[i], context))
            continue;
        tdelete(listed.items[i], &owners->tree, compare_paths);
        free_owner((Owner *)listed.items[i]);
    }
    free(listed.items);
}

bool owners_read(Owners *owners, const Buffer *list, Error *error) {
    if (!list->length)
        return true;
    AUTO_FCLOSE FILE *stream = fmemopen(list->data, list->length, "r");
    Entry entry;
    int state;
    if (!stream)
        return fail_errno(error, "can't read a list of owners");
    while ((state = tree_read_full_entry(stream, &entry, error)) > 0)
        owners_put(owners, entry.path, entry.uid, entry.gid, entry.mode | entry.set_id);
    return state == 0;
}

static ssize_t add_to_list(void *list, const char *data, size_t length) {
    buffer_add(list, data, length);
    return (ssize_t)length;
}

void owners_write(const Owners *owners, bool (*wanted)(const Owner *owner, void *context),
                  void *context, Buffer *list) {
    if (!owners->tree)
        return;
    AUTO_FCLOSE FILE *stream =
        fopencookie(list, "w", (cookie_io_functions_t){.write = add_to_list});
    Listed listed = {0};
    Entry entry;
    if (!stream)
        abort();
    twalk_r(owners->tree, list_node, &listed);
    for (size_t i = 0; i < listed.count; i++) {
        const Owner *owner = listed.items[i];
        if (wanted && !wanted(owner, context))
            continue;
        entry_describe(
            &entry, ENTRY_OWNER, owner->path,
            &(struct stat){.st_mode = owner->mode, .st_uid = owner->uid, .st_gid = owner->gid});
        tree_write_full_entry(stream, &entry);
    }
    free(listed.items);
}

bool owner_has_mode(const Owner *owner, const struct stat *status) {
    return S_ISLNK(status->st_mode) || (status->st_mode & 07777) == owner->mode;
}

void owners_free(Owners *owners) {
    tdestroy(owners->tree, free_owner);
    owners->tree = NULL;
}
