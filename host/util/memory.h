/* Allocation that ends the program when it fails, and clean-up bound to a scope. */
#pragma once

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
/* A list of strings that ends with nullptr. */
#define ARGV(...) ((const char *const[]){__VA_ARGS__, nullptr})
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define AUTO(release) __attribute__((cleanup(release)))
#define AUTO_FREE AUTO(free_pointer)
#define AUTO_CLOSE AUTO(close_descriptor)
#define AUTO_FCLOSE AUTO(close_file)

/* Makes room for one more item at the end of an array, and gives a pointer to it, zeroed. */
#define APPEND(array, count) ((array) = grow(array, count, sizeof *(array)), &(array)[(count)++])

[[gnu::returns_nonnull]] void *allocate(size_t count, size_t size); /* zeroed */
[[gnu::returns_nonnull]] void *reallocate(void *block, size_t size);
[[gnu::returns_nonnull]] void *grow(void *array, size_t count, size_t size);
[[gnu::returns_nonnull]] char *copy_text(const char *text);
[[gnu::returns_nonnull]] PRINTF(1) char *format_text(const char *format, ...);

void free_pointer(void *pointer_to_pointer);
void close_descriptor(int *fd); /* leaves -1 */
void close_file(FILE **file);

static inline uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline bool same_text(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}
