#include "util/archive/archive.h"

#include "util/files.h"

#include <assert.h>
#include <endian.h>

#define MARK_MORE '+'
#define MARK_END '.'
#define END_OF_LAYERS 'E'
#define MODE_IGNORED 0x8000

/* All numbers are little-endian. */
typedef struct {
    uint16_t kind, mode;
    uint32_t path_length;
    uint64_t size, time;
} Header;

/* In TREE_OWNERS, this comes before each header. */
typedef struct {
    uint32_t uid, gid, set_id;
} Ownership;

void entry_describe(Entry *entry, EntryKind kind, const char *path, const struct stat *status) {
    assert(strlen(path) < sizeof entry->path);
    bool has_data = strchr("flFLh", (int)kind);
    entry->kind = kind;
    entry->mode = status->st_mode & 01777;
    entry->set_id = status->st_mode & (S_ISUID | S_ISGID);
    entry->uid = status->st_uid;
    entry->gid = status->st_gid;
    entry->ignored = false;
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

bool entry_data_is_path(EntryKind kind) {
    return kind == ENTRY_HARD_LINK || kind == ENTRY_RENAMED_FOLDER || kind == ENTRY_MOVED_FILE;
}

static Header header_of(EntryKind kind, uint32_t mode, const char *path, uint64_t size,
                        uint64_t time) {
    return (Header){htole16(kind), htole16(mode & 01777), htole32((uint32_t)strlen(path)),
                    htole64(size), htole64(time)};
}

void tree_append_owner(Buffer *tree, const char *path, uid_t uid, gid_t gid, mode_t mode) {
    Ownership ownership = {htole32(uid), htole32(gid), htole32(mode & (S_ISUID | S_ISGID))};
    Header header = header_of(ENTRY_OWNER, mode, path, 0, 0);
    buffer_add(tree, &ownership, sizeof ownership);
    buffer_add(tree, &header, sizeof header);
    buffer_add_text(tree, path);
}

void entry_write(FILE *stream, TreeFormat format, const Entry *entry) {
    Ownership ownership = {htole32(entry->uid), htole32(entry->gid), htole32(entry->set_id)};
    Header header = header_of(entry->kind, entry->mode, entry->path, entry->size, entry->time);
    if (format == TREE_CHANGES && entry->ignored)
        header.mode |= htole16(MODE_IGNORED);
    if (format == TREE_CHANGES)
        header.mode |= htole16(entry->set_id & S_ISGID);
    if (format == TREE_MARKED)
        putc(MARK_MORE, stream);
    if (format == TREE_OWNERS)
        fwrite(&ownership, sizeof ownership, 1, stream);
    fwrite(&header, sizeof header, 1, stream);
    fputs(entry->path, stream);
}

bool tree_write_end(FILE *stream, TreeFormat format) {
    if (format == TREE_MARKED)
        putc(MARK_END, stream);
    if (format == TREE_LAYERS)
        fwrite(&(Header){.kind = htole16(END_OF_LAYERS)}, sizeof(Header), 1, stream);
    return fflush(stream) == 0 && !ferror(stream);
}

size_t entry_path_depth(const char *path) {
    size_t depth = 0;
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

bool entry_path_is_valid(const char *path) {
    AUTO_FREE char *clean = path_clean(path);
    return clean && same_text(clean, path) && *path && *path != '/' && strlen(path) < PATH_MAX &&
           entry_path_depth(path) <= TREE_DEPTH_MAX;
}

static bool size_fits_kind(const Entry *entry, TreeFormat format) {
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
        return (format == TREE_OWNERS || format == TREE_CHANGES) && entry->size &&
               entry->size < PATH_MAX;
    case ENTRY_RENAMED_FOLDER:
    case ENTRY_MOVED_FILE:
        return format == TREE_CHANGES && entry->size && entry->size < PATH_MAX;
    case ENTRY_SPARSE_FILE:
        return format == TREE_CHANGES && entry->size >= sizeof(SparseHead) &&
               entry->size <= INT64_MAX / 2;
    case ENTRY_TIME:
        return format == TREE_CHANGES && !entry->size;
    case ENTRY_OWNER:
        return format == TREE_OWNERS && !entry->size;
    }
    return false;
}

bool tree_read_text(FILE *stream, uint64_t length, char *text, size_t room, bool exact,
                    Error *error) {
    if (length >= room)
        return fail(error, "it has a path that is too long");
    text[length] = '\0';
    if (length && fread(text, length, 1, stream) != 1)
        return fail(error, "it is cut short");
    return !exact || strlen(text) == length || fail(error, "it has a path with a NUL");
}

static bool read_header(FILE *stream, TreeFormat format, Entry *entry, Error *error) {
    Ownership ownership = {};
    Header header;
    if ((format == TREE_OWNERS && fread(&ownership, sizeof ownership, 1, stream) != 1) ||
        fread(&header, sizeof header, 1, stream) != 1)
        return fail(error, "it is cut short");
    entry->kind = le16toh(header.kind);
    entry->mode = le16toh(header.mode) & 01777;
    entry->ignored = format == TREE_CHANGES && le16toh(header.mode) & MODE_IGNORED;
    bool of_folder = entry->kind == ENTRY_FOLDER || entry->kind == ENTRY_RENAMED_FOLDER ||
                     entry->kind == ENTRY_TIME;
    entry->set_id = format == TREE_CHANGES ? le16toh(header.mode) & (of_folder ? S_ISGID : 0)
                                           : le32toh(ownership.set_id) & (S_ISUID | S_ISGID);
    entry->uid = le32toh(ownership.uid);
    entry->gid = le32toh(ownership.gid);
    entry->size = le64toh(header.size);
    entry->time = le64toh(header.time);
    return tree_read_text(stream, le32toh(header.path_length), entry->path, sizeof entry->path,
                          true, error);
}

int entry_read(FILE *stream, TreeFormat format, Entry *entry, Error *error) {
    if (format == TREE_LAYERS)
        return read_header(stream, format, entry, error) ? entry->kind != END_OF_LAYERS : -1;
    int first = getc(stream);
    if (format == TREE_MARKED ? first == MARK_END : first == EOF && !ferror(stream))
        return 0;
    if ((format == TREE_MARKED ? first == MARK_MORE : ungetc(first, stream) != EOF) &&
        read_header(stream, format, entry, error) && entry_path_is_valid(entry->path) &&
        size_fits_kind(entry, format))
        return 1;
    return fail_as(-1, error, "a stream of files is damaged");
}

bool tree_copy_data(FILE *from, uint64_t size, FILE *to, Error *error) {
    AUTO_FREE char *block = reallocate(nullptr, smaller(size, 65536) + 1);
    for (size_t count; size; size -= count) {
        count = smaller(size, 65536);
        if (fread(block, count, 1, from) != 1)
            return fail(error, "a file ends early");
        if (to && fwrite(block, count, 1, to) != 1)
            return fail_errno(error, "can't write");
    }
    return true;
}
