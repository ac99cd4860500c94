#include "util/map.h"

#include <assert.h>
#include <sodium/crypto_shorthash_siphash24.h>
#include <sys/auxv.h>

/* Agents write many of the keys, and must not be able to choose ones that collide. So the hash is
 * keyed, with the 16 random bytes that the kernel gives each program. */
static uint32_t hash_of(const void *key, size_t length) {
    const void *secret = (const void *)getauxval(AT_RANDOM); /* NOLINT(performance-no-int-to-ptr) */
    uint64_t hash;
    crypto_shorthash_siphash24((unsigned char *)&hash, key, length, secret);
    return (uint32_t)hash;
}

/* The link that leads to the key's entry, or else the 0 that ends its chain. */
static uint32_t *find_link(const Map *map, const void *key, size_t length, uint32_t hash) {
    uint32_t *link = &map->buckets[hash & (map->bucket_count - 1)];
    for (; *link; link = &map->entries[*link - 1].next) {
        const MapEntry *entry = &map->entries[*link - 1];
        if (entry->hash == hash && entry->length == length &&
            memcmp(map->keys.data + entry->offset, key, length) == 0)
            break;
    }
    return link;
}

static void link_entry(Map *map, size_t number) {
    uint32_t *bucket = &map->buckets[map->entries[number].hash & (map->bucket_count - 1)];
    map->entries[number].next = *bucket;
    *bucket = (uint32_t)number + 1;
}

size_t map_add(Map *map, const void *key, size_t length) {
    if (2 * map->count >= map->bucket_count) {
        free(map->buckets);
        map->bucket_count = map->bucket_count ? 2 * map->bucket_count : 16;
        map->buckets = allocate(map->bucket_count, sizeof *map->buckets);
        for (size_t i = 0; i < map->count; i++)
            link_entry(map, i);
    }
    uint32_t hash = hash_of(key, length), found = *find_link(map, key, length, hash);
    if (found)
        return found - 1;
    assert(map->count < UINT32_MAX);
    *APPEND(map->entries, map->count) = (MapEntry){nullptr, map->keys.length, length, hash, 0};
    buffer_add(&map->keys, key, length);
    buffer_add_char(&map->keys, '\0');
    link_entry(map, map->count - 1);
    return map->count - 1;
}

size_t map_find(const Map *map, const void *key, size_t length) {
    uint32_t found = map->count ? *find_link(map, key, length, hash_of(key, length)) : 0;
    return found ? found - 1 : MAP_ABSENT;
}

const char *map_key(const Map *map, size_t number) {
    assert(number < map->count);
    return map->keys.data + map->entries[number].offset;
}

void *map_lookup(const Map *map, const void *key, size_t length) {
    size_t number = map_find(map, key, length);
    return number == MAP_ABSENT ? nullptr : map->entries[number].value;
}

/* The earlier value is freed last, since `value` may point into it. */
void *map_put(Map *map, const void *key, size_t length, const void *value, size_t size) {
    size_t number = map_add(map, key, length);
    AUTO_FREE void *earlier = map->entries[number].value;
    return map->entries[number].value = memcpy(reallocate(nullptr, size), value, size);
}

uint64_t *map_counter(Map *map, const char *key) {
    uint64_t *count = map_lookup(map, key, strlen(key));
    return count ? count : map_put(map, key, strlen(key), &(uint64_t){}, sizeof *count);
}

const char *map_set_once(Map *map, const void *key, size_t length, const char *text) {
    size_t number = map_add(map, key, length);
    const char *earlier = map->entries[number].value;
    if (!earlier)
        map->entries[number].value = copy_text(text);
    return earlier;
}

/* The key's bytes stay in `keys` until the map is freed. */
void map_remove(Map *map, const void *key, size_t length) {
    uint32_t *link = map->count ? find_link(map, key, length, hash_of(key, length)) : nullptr;
    uint32_t found = link ? *link : 0;
    if (!found)
        return;
    MapEntry *entry = &map->entries[found - 1], *last = &map->entries[map->count - 1];
    *link = entry->next;
    free(entry->value);
    if (entry != last) {
        *find_link(map, map->keys.data + last->offset, last->length, last->hash) = found;
        *entry = *last;
    }
    map->count--;
}

void map_free(Map *map) {
    for (size_t i = 0; i < map->count; i++)
        free(map->entries[i].value);
    free(map->entries);
    free(map->buckets);
    buffer_free(&map->keys);
    *map = (Map){};
}

static int compare_keys(const void *left, const void *right, void *map) {
    return strcmp(map_key(map, *(const size_t *)left), map_key(map, *(const size_t *)right));
}

size_t *map_sorted(const Map *map) {
    size_t *numbers = allocate(map->count, sizeof *numbers);
    for (size_t i = 0; i < map->count; i++)
        numbers[i] = i;
    qsort_r(numbers, map->count, sizeof *numbers, compare_keys, (void *)map);
    return numbers;
}

void map_list_keys(const Map *map, Strings *keys) {
    AUTO_FREE size_t *sorted = map_sorted(map);
    for (size_t i = 0; i < map->count; i++)
        strings_add(keys, map_key(map, sorted[i]));
}

const char *map_get(const StringMap *map, const char *key) {
    return map_lookup(map, key, strlen(key));
}

void map_set(StringMap *map, const char *key, const char *text) {
    map_put(map, key, strlen(key), text, strlen(text) + 1);
}

void map_load(StringMap *map, const cJSON *object, const char *prefix) {
    JSON_EACH (member, object)
        if (member->string && cJSON_IsString(member) && starts_with(member->string, prefix))
            map_set(map, member->string, member->valuestring);
}

cJSON *map_to_json(const StringMap *map) {
    cJSON *object = cJSON_CreateObject();
    AUTO_FREE size_t *sorted = map_sorted(map);
    for (size_t i = 0; i < map->count; i++)
        cJSON_AddStringToObject(object, map_key(map, sorted[i]), map->entries[sorted[i]].value);
    return object;
}
