/* Growing bytes, and a growing list of strings. Both start as {} and own their memory. */
#pragma once

#include "util/memory.h"

/* `data` is nullptr until something is added, and from then on ends with a NUL past `length`. */
typedef struct {
    char *data;
    size_t length, capacity;
} Buffer;

#define AUTO_BUFFER AUTO(buffer_free) Buffer

void buffer_add(Buffer *buffer, const void *data, size_t length);
void buffer_add_text(Buffer *buffer, const char *text);
void buffer_add_char(Buffer *buffer, char c);
PRINTF(2) void buffer_printf(Buffer *buffer, const char *format, ...);
/* Room for `length` more bytes. Say how many were filled with buffer_resize. */
char *buffer_reserve(Buffer *buffer, size_t length);
void buffer_resize(Buffer *buffer, size_t length);
void buffer_drop_front(Buffer *buffer, size_t length);
const char *buffer_text(const Buffer *buffer); /* never nullptr */
char *buffer_take(Buffer *buffer);             /* the caller frees it; the buffer is empty again */
void buffer_free(Buffer *buffer);

/* `items` is nullptr until something is added, and from then on ends with a nullptr past `count`.
 */
typedef struct {
    char **items;
    size_t count;
} Strings;

#define AUTO_STRINGS AUTO(strings_free) Strings

void strings_add(Strings *strings, const char *text);
void strings_take(Strings *strings, char *text);
void strings_add_each(Strings *strings, const char *const *texts); /* up to a nullptr */
void strings_add_all(Strings *strings, const Strings *more);
bool strings_contain(const Strings *strings, const char *text);
void strings_sort(Strings *strings);
/* For a list of NAME=VALUE: replaces the name's entry, or adds one. */
void strings_set_variable(Strings *variables, const char *name, const char *value);
void strings_merge_variables(Strings *variables, const Strings *more);
const char *strings_get_variable(const Strings *variables, const char *name);
void strings_free(Strings *strings);
