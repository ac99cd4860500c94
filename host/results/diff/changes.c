#include "results/diff/changes.h"

#include "util/archive/archive.h"

#include <sys/mman.h>

static bool is_within_git(const char *path) {
    for (const char *name = path; *name; name = strchrnul(name, '/'), name += *name != 0)
        if (strncasecmp(name, ".git", 4) == 0 && (!name[4] || name[4] == '/'))
            return true;
    return false;
}

static void note_entry(Changes *changes, const Entry *entry, Bytes contents) {
    if (entry->kind == ENTRY_FOLDER || entry->kind == ENTRY_DELETED || is_within_git(entry->path))
        return;
    size_t number = map_add(&changes->paths, entry->path, strlen(entry->path));
    Change *change =
        number < changes->count ? &changes->items[number] : APPEND(changes->items, changes->count);
    bool link = entry->kind == ENTRY_LINK || entry->kind == ENTRY_OLD_LINK;
    unsigned file_mode = entry->mode & S_IXUSR ? 0100755 : 0100644;
    change->left_out |= entry->kind == ENTRY_OMITTED || entry->kind == ENTRY_OLD_OMITTED;
    *(entry_is_old(entry) ? &change->old : &change->now) =
        (Version){.mode = link ? MODE_LINK : file_mode, .contents = contents};
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(((const Change *)left)->now.path, ((const Change *)right)->now.path);
}

bool changes_read(FILE *file, uint64_t size, Changes *changes, Error *error) {
    if (!size)
        return true;
    const char *data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    if (data == MAP_FAILED)
        return fail_errno(error, "can't read the changes");
    changes->mapping = (Bytes){data, size};
    Entry entry;
    int state;
    for (uint64_t end = 0; (state = tree_read_entry(file, &entry, error)) > 0;) {
        end += entry_length(&entry);
        if (end > changes->mapping.length || fseeko(file, (off_t)end, SEEK_SET) < 0)
            return fail(error, "the changes end early");
        note_entry(changes, &entry, (Bytes){data + end - entry.size, entry.size});
    }
    for (size_t i = 0; i < changes->count; i++)
        changes->items[i].old.path = changes->items[i].now.path = map_key(&changes->paths, i);
    if (changes->count)
        qsort(changes->items, changes->count, sizeof(Change), compare_paths);
    return state == 0;
}

void changes_free(Changes *changes) {
    if (changes->mapping.data)
        munmap((void *)changes->mapping.data, changes->mapping.length);
    map_free(&changes->paths);
    free(changes->items);
}
