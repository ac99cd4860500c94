/* For reading a great many JSON texts, one after another, such as a run's rows. Most of
 * json_parse's time goes to allocating each node and string. An arena keeps them in two blocks,
 * which serve again for the next text.
 *
 * It reads only the usual forms of JSON itself, and leaves each other text to json_parse. So that
 * alone decides what is refused, and in which words. */
#pragma once

#include "util/json.h"

/* Starts as {}. */
typedef struct {
    Buffer nodes, texts;
    cJSON *parsed; /* the tree, if json_parse made it */
} JsonArena;

/* As json_parse. The tree is the arena's, and lasts until its next use. */
const cJSON *json_arena_parse(JsonArena *arena, const char *text, size_t length, Error *error);
void json_arena_free(JsonArena *arena);
