#include "util/names.h"

#include <sodium/crypto_shorthash.h>
#include <sodium/randombytes.h>

/* Agents write many of these strings, so they must not be able to choose ones that collide. */
static uint64_t hash_of(const char *data, size_t length) {
    static unsigned char key[crypto_shorthash_KEYBYTES];
    static bool keyed;
    if (!keyed)
        randombytes_buf(key, sizeof key);
    keyed = true;
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)data, length, key);
    return hash;
}

/* The string's slot, or the empty one where it belongs. */
static size_t *find_slot(const Names *names, const char *data, size_t length, uint64_t hash) {
    for (uint64_t probe = hash;; probe++) {
        size_t *slot = &names->slots[probe & (names->slot_count - 1)];
        const NamePlace *place = *slot ? &names->places[*slot - 1] : NULL;
        if (!place || (place->hash == hash && place->length == length &&
                       memcmp(names->bytes.data + place->offset, data, length) == 0))
            return slot;
    }
}

static void widen(Names *names) {
    free(names->slots);
    names->slot_count = names->slot_count ? 2 * names->slot_count : 16;
    names->slots = allocate(names->slot_count, sizeof(size_t));
    for (size_t i = 0; i < names->count; i++)
        *find_slot(names, names_text(names, i), names->places[i].length, names->places[i].hash) =
            i + 1;
}

size_t names_add_bytes(Names *names, const char *data, size_t length) {
    if (2 * names->count >= names->slot_count)
        widen(names);
    uint64_t hash = hash_of(data, length);
    size_t *slot = find_slot(names, data, length, hash);
    if (!*slot) {
        *APPEND(names->places, names->count) = (NamePlace){names->bytes.length, length, hash};
        buffer_add(&names->bytes, data, length);
        buffer_add_char(&names->bytes, '\0');
        *slot = names->count;
    }
    return *slot - 1;
}

size_t names_add(Names *names, const char *text) {
    return names_add_bytes(names, text, strlen(text));
}

size_t names_find(const Names *names, const char *text) {
    size_t length = strlen(text);
    return names->count ? *find_slot(names, text, length, hash_of(text, length)) - 1 : NAME_ABSENT;
}

const char *names_text(const Names *names, size_t number) {
    return names->bytes.data + names->places[number].offset;
}

void names_free(Names *names) {
    buffer_free(&names->bytes);
    free(names->places);
    free(names->slots);
    *names = (Names){0};
}
