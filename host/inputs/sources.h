/* The files that an experiment reads while it loads: itself, its plugins and its data. A run keeps
 * a copy of each, and reads those copies when it is resumed. */
#pragma once

#include "inputs/pins.h"

#define SOURCE_SIZE_MAX ((size_t)1 << 30)

typedef struct {
    Pins *pins;
    char *recorded; /* the run folder that pinned files come from, or NULL */
    char *saved_in; /* once set, each file goes straight there */
    struct Source {
        char *digest;
        Buffer text;
    } * unsaved;
    size_t unsaved_count;
} Sources;

/* `path` is absolute. Built-in plugins come with the program, and are not kept. */
bool sources_read(Sources *sources, const char *path, Buffer *text, Error *error);
bool sources_exist(const Sources *sources, const char *path);
bool sources_save(Sources *sources, const char *run_folder, Error *error);
void sources_free(Sources *sources);

/* Replaces gzipped bytes with what they hold, and leaves others. */
bool gunzip(Buffer *bytes, Error *error);
