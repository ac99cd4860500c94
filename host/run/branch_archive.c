/* The members of an archive that an agent made, without their times and their order. Those differ
 * between any two runs. */
#include "run/branch.h"

#include "util/amounts.h"
#include "util/encoding.h"

#include <endian.h>

#define TAR_BLOCK 512
#define TAR_SIZE 124 /* the places of a header's fields */
#define TAR_TYPE 156
#define TAR_LINK 157
#define TAR_MAGIC 257
#define TAR_PREFIX 345
#define ZIP_END_LENGTH 22
#define ZIP_ENTRY_LENGTH 46

uint32_t little_endian_at(const Buffer *bytes, size_t place, size_t length) {
    uint32_t number = 0;
    memcpy(&number, bytes->data + place, length);
    return le32toh(number);
}

static bool has_at(const Buffer *bytes, size_t place, const char *magic) {
    return place + strlen(magic) <= bytes->length &&
           memcmp(bytes->data + place, magic, strlen(magic)) == 0;
}

static void add_member(Map *members, const Buffer *name, const char *data, size_t length) {
    Buffer *contents = map_lookup(members, buffer_text(name), name->length);
    if (!contents)
        contents = map_put(members, buffer_text(name), name->length, &(Buffer){}, sizeof(Buffer));
    buffer_add(contents, data, length);
}

/* An entry of the type "L", "K" or "x" has the long name or link of the next. The last has times
 * too. */
static bool list_tar(const Buffer *bytes, Map *members) {
    AUTO_BUFFER name = {};
    for (size_t at = 0, size; has_at(bytes, at + TAR_MAGIC, "ustar");
         at += TAR_BLOCK + (size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK) {
        const char *header = bytes->data + at, *data = header + TAR_BLOCK;
        size = strtoull(header + TAR_SIZE, nullptr, 8);
        if (at + TAR_BLOCK > bytes->length || size > bytes->length - at - TAR_BLOCK)
            return false;
        char type = header[TAR_TYPE];
        const char *path = type == 'x' ? memmem(data, size, " path=", 6) : nullptr;
        if (path)
            buffer_add(&name, path, strcspn(path, "\n"));
        if (type == 'L' || type == 'K')
            buffer_add(&name, data, size);
        if (type == 'L' || type == 'K' || type == 'x' || type == 'g')
            continue;
        buffer_printf(&name, "%.155s/%.100s %c %.100s", header + TAR_PREFIX, header,
                      type ? type : '0', header + TAR_LINK);
        add_member(members, &name, data, size);
        buffer_resize(&name, 0);
    }
    return members->count;
}

/* Its directory, at its end, has each member's checksum and size. Those stand for the contents. */
static bool list_zip(const Buffer *bytes, Map *members) {
    size_t end = less_by(bytes->length, ZIP_END_LENGTH);
    if (!end || !has_at(bytes, end, "PK\5\6"))
        return false;
    size_t at = little_endian_at(bytes, end + 16, 4);
    while (at + ZIP_ENTRY_LENGTH <= end && has_at(bytes, at, "PK\1\2")) {
        AUTO_BUFFER name = {};
        size_t name_length = little_endian_at(bytes, at + 28, 2);
        buffer_add(&name, bytes->data + at + ZIP_ENTRY_LENGTH,
                   smaller(name_length, end - at - ZIP_ENTRY_LENGTH));
        buffer_add(&name, bytes->data + at + 16, 4);
        buffer_add(&name, bytes->data + at + 24, 4);
        add_member(members, &name, "", 0);
        at += ZIP_ENTRY_LENGTH + name_length + little_endian_at(bytes, at + 30, 2) +
              little_endian_at(bytes, at + 32, 2);
    }
    return at == end;
}

bool archive_list_members(const Buffer *bytes, size_t size_max, Map *members) {
    AUTO_BUFFER plain = {};
    if (!has_at(bytes, 0, "\x1f\x8b"))
        return has_at(bytes, TAR_MAGIC, "ustar") ? list_tar(bytes, members)
                                                 : list_zip(bytes, members);
    if (!gzip_decode(&plain, bytes->data, bytes->length, size_max))
        return false;
    if (has_at(&plain, TAR_MAGIC, "ustar"))
        return list_tar(&plain, members);
    add_member(members, &(Buffer){}, buffer_text(&plain), plain.length);
    return true;
}

void archive_members_free(Map *members) {
    for (size_t i = 0; i < members->count; i++)
        buffer_free(members->entries[i].value);
    map_free(members);
}
