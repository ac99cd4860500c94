/* Fixtures as inputs: files, folders, archives and inline text. */
#pragma once

#include "store/store.h"
#include "util/glob.h"

#include <sys/stat.h>

typedef enum { FIXTURE_TEXT, FIXTURE_FILE, FIXTURE_FOLDER, FIXTURE_ARCHIVE } FixtureKind;

typedef struct {
    FixtureKind kind;
    const char *path; /* absolute */
    const Buffer *text;
    const char *at; /* its place in the layer */
    const Filter *filter;
    bool executable;
    bool keeps_history; /* else each git repo in it is cut */
    bool drops_tags;    /* for a run that began when a cut repo kept none */
} FixturePart;

/* Its kind and flags, for a digest. */
static inline uint64_t fixture_part_options(const FixturePart *part) {
    return part->keeps_history * 8 + part->kind * 2 + part->executable;
}

bool path_is_archive(const char *path);

/* A cache key takes a file's times in place of its contents. But a file that changed within the
 * last second or so could change again and keep its times. For such a file, the second function
 * makes the key one that never matches again. */
bool just_changed(const struct stat *status);
void hash_if_just_changed(Hasher *hasher, const struct stat *status);

/* As fixture_layer, but as a text layer (store/text_layers.h). False unless each part is inline
 * text or a tiny file. */
bool fixture_text_layer(Store *store, const FixturePart *parts, size_t count, time_t time,
                        Digest *layer);
/* Makes one layer of the parts, later over earlier, unless the store has it. Files that have kept
 * their size, times and inode are not read again. `pointers` gets the paths of Git LFS pointers; a
 * layer that has any is made anew each time, so that they are named each time. */
bool fixture_layer(Store *store, const FixturePart *parts, size_t count, time_t time, Digest *layer,
                   Strings *pointers, Error *error);
