/* The files that an experiment reads while it loads: itself, its plugins and its data. A run keeps
 * a copy of each, and reads those copies when it is resumed. */
#pragma once

#include "util/map.h"

#define SOURCE_SIZE_MAX ((size_t)1 << 30)

typedef struct {
    StringMap *pins;
    char *recorded;   /* the run folder that pinned files come from, or nullptr */
    bool allow_drift; /* a lost copy gives way to the file as it is now */
    char *saved_in;   /* once set, each file goes straight there */
    StringMap late;   /* the pins that plugins have used since then */
    struct Source {
        char *digest;
        Buffer text;
    } *unsaved;
    size_t unsaved_count;
} Sources;

/* `path` is absolute. Built-in plugins come with the program: they are pinned, and not kept. */
bool sources_read(Sources *sources, const char *path, Buffer *text, Error *error);
/* Pins and keeps a text that is no file of the experiment's. `name` starts with "source:". */
bool sources_add(Sources *sources, const char *name, const Buffer *text, Error *error);
/* Call it for each pin that a plugin uses. During a run, it saves that pin in the run's folder. */
bool sources_note_use(Sources *sources, const char *name, Error *error);
const char *sources_pin(const Sources *sources, const char *path); /* its digest, or nullptr */
/* Puts a copy of each pinned file into the folder. One that is read later is added, with its pin.
 */
bool sources_save(Sources *sources, const char *run_folder, Error *error);
/* Call it when the trials have ended, so that one file has the pins that their plugins used. */
bool sources_merge_late_pins(const Sources *sources, Error *error);
/* Adds the pins that the run's plugins used during its trials. */
bool sources_load_late_pins(const char *run_folder, StringMap *pins, Error *error);
/* Reads a run's copy of a file, and checks it. */
bool sources_read_copy(const char *run_folder, const char *digest, Buffer *text, Error *error);
/* "trialbox/init.lua" for a built-in file's absolute path; else nullptr. */
const char *built_in_name(const char *path);
void sources_free(Sources *sources);

/* Replaces gzipped bytes with what they hold, and leaves others. */
bool gunzip(Buffer *bytes, Error *error);
