/* A map with no values, which numbers each different string from 0 in the order of first sight. */
#pragma once

#include "util/map.h"

typedef Map Names;

#define NAME_ABSENT MAP_ABSENT
#define AUTO_NAMES AUTO_MAP
#define names_add_bytes map_add
#define names_text map_key
#define names_free map_free

static inline size_t names_add(Names *names, const char *text) {
    return map_add(names, text, strlen(text));
}

static inline size_t names_find(const Names *names, const char *text) {
    return map_find(names, text, strlen(text));
}
