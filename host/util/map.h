/* The host's one map: a hash table whose keys are any bytes, such as a path or an inode number.
 *
 * A map starts as {}. It owns a copy of each key and each value. A value is a block of its own,
 * so it stays where it is until its key is set again or removed. Entries are numbered from 0 in the
 * order in which they were added. Several threads may read a map that none changes. */
#pragma once

#include "util/json.h"

#define MAP_ABSENT SIZE_MAX
#define AUTO_MAP AUTO(map_free) Map

typedef struct {
    void *value;           /* nullptr, or a block for free() */
    size_t offset, length; /* of the key, within `keys` */
    uint32_t hash, next;   /* `next`, like a bucket, is an entry's number plus one, or 0 */
} MapEntry;

typedef struct {
    MapEntry *entries;
    size_t count;
    Buffer keys;       /* each with a NUL after it */
    uint32_t *buckets; /* the first entry of each chain */
    size_t bucket_count;
} Map;

/* The key's number. A new key is added with no value. */
size_t map_add(Map *map, const void *key, size_t length);
size_t map_find(const Map *map, const void *key, size_t length);  /* or MAP_ABSENT */
const char *map_key(const Map *map, size_t number);               /* valid until a key is added */
void *map_lookup(const Map *map, const void *key, size_t length); /* the value, or nullptr */
/* Sets the key to a copy of `size` bytes, and returns the copy. */
void *map_put(Map *map, const void *key, size_t length, const void *value, size_t size);
uint64_t *map_counter(Map *map, const char *key); /* its value, which starts as 0 */
/* Returns the key's text if it has one. Otherwise it sets the key to `text`, and returns nullptr.
 */
const char *map_set_once(Map *map, const void *key, size_t length, const char *text);
/* The last entry takes the removed one's number. */
void map_remove(Map *map, const void *key, size_t length);
void map_free(Map *map);

/* For keys that are strings: the entries' numbers, sorted by key. The caller frees the array. */
size_t *map_sorted(const Map *map);
void map_list_keys(const Map *map, Strings *keys); /* appends them, sorted */

/* A map whose keys and values are both strings. */
typedef Map StringMap;

const char *map_get(const StringMap *map, const char *key);
void map_set(StringMap *map, const char *key, const char *text);
/* Sets the string members of an object whose names start with `prefix`. */
void map_load(StringMap *map, const cJSON *object, const char *prefix);
cJSON *map_to_json(const StringMap *map); /* sorted by key */
