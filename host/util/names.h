/* Gives each different string a number, from 0 in the order of first sight. Starts as {0}. */
#pragma once

#include "util/buffer.h"

#define NAME_ABSENT SIZE_MAX
#define AUTO_NAMES AUTO(names_free) Names

typedef struct {
    size_t offset, length;
    uint64_t hash;
} NamePlace;

typedef struct {
    Buffer bytes;
    NamePlace *places;
    size_t count;
    size_t *slots, slot_count; /* a number plus one, or 0 */
} Names;

size_t names_add_bytes(Names *names, const char *data, size_t length);
size_t names_add(Names *names, const char *text);
size_t names_find(const Names *names, const char *text);
const char *names_text(const Names *names, size_t number); /* until the next is added */
void names_free(Names *names);
