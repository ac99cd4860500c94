/* A whole tree into or out of the sandbox, with the present user's rights. */
#include "sandbox/init/overlay_diff.h"

/* A link that the trial made must not lead to init's own descriptors. */
static int open_folder(const char *path) {
    return open_resolving(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_MAGICLINKS);
}

static bool send_visit(WalkEntry *visit, void *stream, Error *error) {
    DiffFile file = {visit->folder, visit->name, .status = visit->status};
    if (visit->entry.kind != ENTRY_FOLDER)
        return diff_file_send(&file, &visit->entry, TREE_PLAIN, stream, error);
    tree_write_entry(stream, &visit->entry);
    return true;
}

bool transfer_read_tree(const Buffer *payload, Error *error) {
    AUTO_FREE char *path = private_resolve(buffer_text(payload));
    AUTO_FREE char *parent = path_parent(path);
    const char *name = *path_name(path) ? path_name(path) : ".";
    set_file_access(AS_USER);
    AUTO_CLOSE int folder = open_folder(parent);
    struct stat status;
    if (folder < 0 || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "%s", path);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return fail_code(error, EINVAL, "%s: not a file, folder or link", path);
    AUTO_FCLOSE FILE *stream = channel_open_output();
    if (tree_walk(folder, name, TREE_TOP, send_visit, stream, error))
        return true;
    Error cause = *error;
    return starts_with(cause.text, TREE_TOP)
               ? fail_code(error, cause.code, "%s%s", path, cause.text + strlen(TREE_TOP))
               : fail_within(error, "%s", path);
}

/* An extractor would silently leave out a file that a folder is in the way of. */
static bool add_entry(Extractor *extractor, Entry *entry, const char *path, FILE *stream,
                      Error *error) {
    if (entry->kind != ENTRY_FOLDER && entry->kind != ENTRY_FILE && entry->kind != ENTRY_LINK)
        return fail(error, "bad request");
    AUTO_CLOSE int there = open_beneath(extractor->root, path, O_PATH | O_DIRECTORY);
    if (there >= 0 && entry->kind != ENTRY_FOLDER)
        return fail_code(error, EISDIR, "%s: %s", path, strerror(EISDIR));
    if (strlen(path) >= sizeof entry->path)
        return fail_code(error, ENAMETOOLONG, "%s", strerror(ENAMETOOLONG));
    memmove(entry->path, path, strlen(path) + 1);
    return extractor_add(extractor, entry, stream, error);
}

/* A top folder that is there already stays as it is, even if it is reached through a link. */
static bool write_tree(const char *path, FILE *stream, Error *error) {
    Entry entry;
    if (tree_read_entry(stream, &entry, error) <= 0 || !same_text(entry.path, TREE_TOP))
        return fail(error, "bad request");
    bool is_folder = entry.kind == ENTRY_FOLDER;
    mode_t mode = entry.mode;
    AUTO_FREE char *top = is_folder ? copy_text(path) : path_parent(path);
    AUTO_CLOSE int before = open_folder(top);
    if (before < 0 && !folder_make_all(top, 0755, error))
        return false;
    AUTO_CLOSE int root = open_folder(top);
    if (root < 0)
        return fail_errno(error, "%s", top);
    Extractor extractor = extractor_start(root, false);
    const char *name = *path_name(path) ? path_name(path) : ".";
    bool ok = is_folder || add_entry(&extractor, &entry, name, stream, error);
    for (int state; ok && (state = tree_read_entry(stream, &entry, error));) {
        const char *inside = state > 0 ? path_within(entry.path, TREE_TOP) : nullptr;
        ok = is_folder && inside && *inside ? add_entry(&extractor, &entry, inside, stream, error)
                                            : fail(error, "bad request");
    }
    bool finished = extractor_finish(&extractor);
    return (ok || fail_within(error, "%s", top)) &&
           ((finished && (!is_folder || before >= 0 || fchmodat(root, ".", mode, 0) == 0)) ||
            fail_errno(error, "%s", top));
}

bool transfer_write_tree(const Buffer *payload, Error *error) {
    AUTO_FREE char *path = private_resolve(buffer_text(payload));
    AUTO_FCLOSE FILE *stream = channel_open_input();
    set_file_access(AS_USER);
    return write_tree(path, stream, error);
}
