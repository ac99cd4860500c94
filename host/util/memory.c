#include "util/memory.h"

#include <errno.h>

static void *require_memory(void *block) {
    if (!block) {
        fputs("trialbox: out of memory\n", stderr);
        _exit(125);
    }
    return block;
}

void *allocate(size_t count, size_t size) {
    return require_memory(calloc(count ? count : 1, size));
}

void *reallocate(void *block, size_t size) {
    return require_memory(realloc(block, size));
}

/* An array's capacity is its count rounded up to a power of two. */
void *grow(void *array, size_t count, size_t size) {
    if ((count & (count - 1)) == 0)
        array = reallocate(array, (count ? 2 * count : 1) * size);
    memset((char *)array + count * size, 0, size);
    return array;
}

char *copy_text(const char *text) {
    return require_memory(strdup(text));
}

char *format_text(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return require_memory(length < 0 ? nullptr : text);
}

void free_pointer(void *pointer_to_pointer) {
    free(*(void **)pointer_to_pointer);
}

void close_descriptor(int *fd) {
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

void close_file(FILE **file) {
    if (*file)
        fclose(*file);
    *file = nullptr;
}
