#include "util/archive/archive.h"

#include "util/files.h"

#include <endian.h>

typedef struct {
    uint16_t kind, mode;
    uint32_t path_length;
    uint64_t size, time;
} Header;

/* In a full stream, this comes before each header. */
typedef struct {
    uint32_t uid, gid, set_id;
} Ownership;

void entry_describe(Entry *entry, EntryKind kind, const char *path, const struct stat *status) {
    bool has_data = strchr("flFLh", (int)kind);
    entry->kind = kind;
    entry->mode = status->st_mode & 01777;
    entry->set_id = status->st_mode & (S_ISUID | S_ISGID);
    entry->uid = status->st_uid;
    entry->gid = status->st_gid;
    entry->size = has_data ? (uint64_t)status->st_size : 0;
    entry->time = (uint64_t)status->st_mtim.tv_sec * 1000000000 + (uint64_t)status->st_mtim.tv_nsec;
    memcpy(entry->path, path, strlen(path) + 1);
}

uint64_t entry_length(const Entry *entry) {
    return sizeof(Header) + strlen(entry->path) + entry->size;
}

bool entry_is_old(const Entry *entry) {
    return entry->kind == ENTRY_OLD_FILE || entry->kind == ENTRY_OLD_LINK ||
           entry->kind == ENTRY_OLD_OMITTED;
}

void tree_write_entry(FILE *stream, const Entry *entry) {
    Header header = {htole16(entry->kind), htole16(entry->mode & 01777),
                     htole32((uint32_t)strlen(entry->path)), htole64(entry->size),
                     htole64(entry->time)};
    fwrite(&header, sizeof header, 1, stream);
    fputs(entry->path, stream);
}

void tree_write_full_entry(FILE *stream, const Entry *entry) {
    Ownership ownership = {htole32(entry->uid), htole32(entry->gid), htole32(entry->set_id)};
    fwrite(&ownership, sizeof ownership, 1, stream);
    tree_write_entry(stream, entry);
}

static bool is_sound(const Entry *entry, bool full) {
    AUTO_FREE char *clean = path_clean(entry->path);
    size_t depth = 0;
    for (const char *c = entry->path; *c; c++)
        depth += *c == '/';
    if (!clean || !same_text(clean, entry->path) || *clean == '/' || depth > TREE_DEPTH_MAX)
        return false;
    switch (entry->kind) {
    case ENTRY_FILE:
    case ENTRY_OLD_FILE:
        return entry->size <= INT64_MAX / 2;
    case ENTRY_LINK:
    case ENTRY_OLD_LINK:
        return entry->size && entry->size < PATH_MAX;
    case ENTRY_FOLDER:
    case ENTRY_DELETED:
    case ENTRY_OMITTED:
    case ENTRY_OLD_OMITTED:
        return !entry->size;
    case ENTRY_HARD_LINK:
        return full && entry->size && entry->size < PATH_MAX;
    case ENTRY_OWNER:
        return full && !entry->size;
    }
    return false;
}

static int read_entry(FILE *stream, bool full, Entry *entry, Error *error) {
    Ownership ownership = {0};
    Header header;
    size_t before = full ? fread(&ownership, 1, sizeof ownership, stream) : 0;
    size_t count = fread(&header, 1, sizeof header, stream);
    if (before + count == 0 && !ferror(stream))
        return 0;
    size_t length = count == sizeof header ? le32toh(header.path_length) : 0;
    if (length && length < sizeof entry->path && fread(entry->path, length, 1, stream) == 1) {
        entry->path[length] = '\0';
        entry->kind = le16toh(header.kind);
        entry->mode = le16toh(header.mode) & 01777;
        entry->set_id = le32toh(ownership.set_id) & (S_ISUID | S_ISGID);
        entry->uid = le32toh(ownership.uid);
        entry->gid = le32toh(ownership.gid);
        entry->size = le64toh(header.size);
        entry->time = le64toh(header.time);
        if (strlen(entry->path) == length && is_sound(entry, full))
            return 1;
    }
    error_set(error, "a stream of files is damaged");
    return -1;
}

int tree_read_entry(FILE *stream, Entry *entry, Error *error) {
    return read_entry(stream, false, entry, error);
}

int tree_read_full_entry(FILE *stream, Entry *entry, Error *error) {
    return read_entry(stream, true, entry, error);
}

bool tree_copy_data(FILE *from, uint64_t size, FILE *to, Error *error) {
    AUTO_FREE char *block = reallocate(NULL, smaller(size, 65536) + 1);
    for (size_t count; size; size -= count) {
        count = smaller(size, 65536);
        if (fread(block, count, 1, from) != 1)
            return fail(error, "a file ends early");
        if (to && fwrite(block, count, 1, to) != 1)
            return fail_errno(error, "can't write");
    }
    return true;
}

bool tree_copy(FILE *from, FILE *to, bool (*keep)(const Entry *entry, void *context), void *context,
               Error *error) {
    Entry entry;
    int state;
    while ((state = tree_read_entry(from, &entry, error)) > 0) {
        bool kept = keep(&entry, context) && to;
        if (kept)
            tree_write_entry(to, &entry);
        if (!tree_copy_data(from, entry.size, kept ? to : NULL, error))
            return false;
    }
    return state == 0;
}
