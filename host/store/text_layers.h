/* A text layer holds only inline fixtures and tiny files. Its name is worked out in memory, and it
 * reaches the disk only when something needs it there, with no manifest and no cache key. So a plan
 * with many tasks starts without writing a layer for each.
 *
 * Whoever runs the experiment's Lua gets the inline fixtures again, so no lock or pack lists their
 * layers. A file may change, so a run keeps each layer that has one. */
#pragma once

#include "store/store.h"

typedef struct {
    const char *path;
    const Buffer *text;
    mode_t mode; /* 0644 or 0755 */
} TextFile;

/* Gives the name that staging these files with that time would give. It sorts `files`. It declines
 * paths that are long or that overlap, which only staging can judge, and all once too much is in
 * memory. */
bool text_layer_add(Store *store, TextFile *files, size_t count, time_t time, Digest *layer);
/* Whether it is a text layer that this Store has not put on the disk yet. */
bool text_layer_is_unwritten(const Store *store, const Digest *layer);
/* The type and mode of a path in a text layer, or 0 with errno as from open. */
mode_t text_layer_mode(const Store *store, const Digest *layer, const char *path);
/* About the disk space that all of them take once they are written. */
uint64_t text_layers_size(const Store *store);
/* Leases and checks each text layer among these, and writes one that is missing or damaged. Any
 * fiber may call it. */
bool text_layers_write(const Store *store, const Layers *layers, Error *error);
/* Marks a text layer as one that a run keeps, and leaves it for text_layers_save. */
void text_layer_keep(const Store *store, const Digest *layer);
bool text_layer_is_kept(const Store *store, const Digest *layer);
void text_layers_list_kept(const Store *store, Strings *layers);
size_t text_layers_count_unsaved(const Store *store);
/* Writes all that are kept, and waits for the disk. Only one fiber at a time may call it. */
bool text_layers_save(const Store *store, Error *error);
