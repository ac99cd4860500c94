#include "results/diff/changes.h"

#include "units.h"
#include "util/archive/archive.h"

#include <sys/mman.h>

#define RESIDENT_MAX (16 * MIB)
#define FAULT_AROUND (64 * KIB) /* the kernel maps this much for a read of one byte */

static bool is_within_git(const char *path) {
    for (const char *name = path; *name; name = strchrnul(name, '/'), name += *name != 0)
        if (strncasecmp(name, ".git", 4) == 0 && (!name[4] || name[4] == '/'))
            return true;
    return false;
}

static void note_entry(Changes *changes, const Entry *entry, Bytes contents) {
    EntryKind kind = entry->kind;
    if (kind == ENTRY_FOLDER || kind == ENTRY_RENAMED_FOLDER || kind == ENTRY_DELETED ||
        kind == ENTRY_TIME || is_within_git(entry->path))
        return;
    size_t number = map_add(&changes->paths, entry->path, strlen(entry->path));
    Change *change =
        number < changes->count ? &changes->items[number] : APPEND(changes->items, changes->count);
    bool link = kind == ENTRY_LINK || kind == ENTRY_OLD_LINK;
    unsigned file_mode = entry->mode & S_IXUSR ? 0100755 : 0100644;
    change->left_out |=
        kind == ENTRY_OMITTED || kind == ENTRY_OLD_OMITTED || kind == ENTRY_SPARSE_FILE;
    change->ignored = entry->ignored;
    change->moved = kind == ENTRY_MOVED_FILE;
    if (kind == ENTRY_HARD_LINK) {
        size_t first = map_find(&changes->paths, contents.data, contents.length);
        change->left_out |= first == MAP_ABSENT || !changes->items[first].now.contents.data;
        contents = change->left_out ? (Bytes){} : changes->items[first].now.contents;
    }
    bool has_contents =
        kind != ENTRY_OMITTED && kind != ENTRY_OLD_OMITTED && kind != ENTRY_SPARSE_FILE;
    *(entry_is_old(entry) ? &change->old : &change->now) = (Version){
        .mode = link ? MODE_LINK : file_mode, .contents = has_contents ? contents : (Bytes){}};
}

/* A moved file has the earlier contents of the path that it came from. If it is new and that path
 * is gone, it is a rename, and a diff needs no contents for that. */
static void look_up_moved(Changes *changes, Change *change) {
    size_t number =
        map_find(&changes->paths, change->now.contents.data, change->now.contents.length);
    Change *origin = number == MAP_ABSENT ? nullptr : &changes->items[number];
    if (origin && origin->old.mode && !origin->now.mode && !change->old.mode && !origin->ignored &&
        !change->ignored) {
        change->old = origin->old;
        change->old.contents = change->now.contents = (Bytes){"", 0};
        change->similarity = 100;
        origin->old.mode = 0;
        origin->left_out = false;
    } else {
        change->now.contents = origin ? origin->old.contents : (Bytes){};
        change->left_out |= !change->now.contents.data;
    }
}

static void drop_ignored(Changes *changes) {
    size_t kept = 0;
    for (size_t i = 0; i < changes->count; i++)
        if (!changes->items[i].ignored)
            changes->items[kept++] = changes->items[i];
    changes->ignored_count = changes->count - kept;
    changes->count = kept;
}

static int compare_changes(const void *left, const void *right) {
    const Change *a = left, *b = right;
    return !a->old.mode != !b->old.mode ? !a->old.mode - !b->old.mode
                                        : strcmp(a->now.path, b->now.path);
}

void changes_sort(Changes *changes) {
    if (changes->count)
        qsort(changes->items, changes->count, sizeof(Change), compare_changes);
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
    for (uint64_t end = 0; (state = entry_read(file, TREE_CHANGES, &entry, error)) > 0;) {
        end += entry_length(&entry);
        if (end > changes->mapping.length || fseeko(file, (off_t)end, SEEK_SET) < 0)
            return fail(error, "the changes end early");
        note_entry(changes, &entry, (Bytes){data + end - entry.size, entry.size});
    }
    for (size_t i = 0; i < changes->count; i++)
        changes->items[i].old.path = changes->items[i].now.path = map_key(&changes->paths, i);
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].moved)
            look_up_moved(changes, &changes->items[i]);
    drop_ignored(changes);
    changes_sort(changes);
    return state == 0;
}

void changes_note_read(Changes *changes, const Change *change) {
    changes->resident += FAULT_AROUND + change->old.contents.length + change->now.contents.length;
    if (changes->resident < RESIDENT_MAX)
        return;
    madvise((void *)changes->mapping.data, changes->mapping.length, MADV_DONTNEED);
    changes->resident = 0;
}

void changes_free(Changes *changes) {
    if (changes->mapping.data)
        munmap((void *)changes->mapping.data, changes->mapping.length);
    map_free(&changes->paths);
    free(changes->items);
}
