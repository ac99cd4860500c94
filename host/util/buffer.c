#include "util/buffer.h"

char *buffer_reserve(Buffer *buffer, size_t length) {
    if (!buffer->data || buffer->length + length >= buffer->capacity) {
        size_t needed = buffer->length + length + 1;
        buffer->capacity = needed > 2 * buffer->capacity ? needed + 63 : 2 * buffer->capacity;
        buffer->data = reallocate(buffer->data, buffer->capacity);
        buffer->data[buffer->length] = '\0';
    }
    return buffer->data + buffer->length;
}

void buffer_resize(Buffer *buffer, size_t length) {
    buffer->length = length;
    if (buffer->data)
        buffer->data[length] = '\0';
}

void buffer_add(Buffer *buffer, const void *data, size_t length) {
    char *end = buffer_reserve(buffer, length);
    if (length)
        memcpy(end, data, length);
    buffer_resize(buffer, buffer->length + length);
}

void buffer_add_text(Buffer *buffer, const char *text) {
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_char(Buffer *buffer, char c) {
    buffer_add(buffer, &c, 1);
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    for (size_t room = 128;;) {
        va_start(arguments, format);
        size_t length =
            (size_t)vsnprintf(buffer_reserve(buffer, room), room + 1, format, arguments);
        va_end(arguments);
        if (length <= room) {
            buffer->length += length;
            return;
        }
        room = length;
    }
}

void buffer_drop_front(Buffer *buffer, size_t length) {
    if (!length)
        return;
    memmove(buffer->data, buffer->data + length, buffer->length - length);
    buffer_resize(buffer, buffer->length - length);
}

const char *buffer_text(const Buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

char *buffer_take(Buffer *buffer) {
    buffer_reserve(buffer, 0);
    char *data = buffer->data;
    *buffer = (Buffer){};
    return data;
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){};
}

void strings_take(Strings *strings, char *text) {
    if (!strings->items)
        strings->items = allocate(1, sizeof(char *));
    strings->items[strings->count++] = text;
    strings->items = grow(strings->items, strings->count, sizeof(char *));
}

void strings_add(Strings *strings, const char *text) {
    strings_take(strings, copy_text(text));
}

void strings_add_each(Strings *strings, const char *const *texts) {
    for (; *texts; texts++)
        strings_add(strings, *texts);
}

void strings_add_all(Strings *strings, const Strings *more) {
    for (size_t i = 0; i < more->count; i++)
        strings_add(strings, more->items[i]);
}

bool strings_contain(const Strings *strings, const char *text) {
    for (size_t i = 0; i < strings->count; i++)
        if (same_text(strings->items[i], text))
            return true;
    return false;
}

static int compare_strings(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void strings_sort(Strings *strings) {
    if (strings->count)
        qsort(strings->items, strings->count, sizeof(char *), compare_strings);
}

static char **find_variable(const Strings *variables, const char *name) {
    size_t length = strcspn(name, "=");
    for (size_t i = 0; i < variables->count; i++)
        if (strncmp(variables->items[i], name, length) == 0 && variables->items[i][length] == '=')
            return &variables->items[i];
    return nullptr;
}

static void put_variable(Strings *variables, char *entry) {
    char **found = find_variable(variables, entry);
    if (found) {
        free(*found);
        *found = entry;
    } else {
        strings_take(variables, entry);
    }
}

void strings_set_variable(Strings *variables, const char *name, const char *value) {
    char *entry = reallocate(nullptr, strlen(name) + strlen(value) + sizeof "=");
    stpcpy(stpcpy(stpcpy(entry, name), "="), value);
    put_variable(variables, entry);
}

void strings_merge_variables(Strings *variables, const Strings *more) {
    for (size_t i = 0; i < more->count; i++)
        put_variable(variables, copy_text(more->items[i]));
}

const char *strings_get_variable(const Strings *variables, const char *name) {
    char **found = find_variable(variables, name);
    return found ? *found + strlen(name) + 1 : nullptr;
}

void strings_free(Strings *strings) {
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (Strings){};
}
