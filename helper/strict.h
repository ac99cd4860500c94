/* The only way to cJSON's parser, which by itself accepts or cuts what it should refuse.
 * The host links this file too. */
#pragma once

#include <cjson/cJSON.h>

#define JSON_DEPTH_MAX 128

typedef struct {
    const char *why;
    size_t offset;     /* in the text, if `node` is nullptr */
    const cJSON *node; /* the value at fault */
} JsonFault;

/* Parses `length` bytes that are followed by a NUL; the caller caps the length. On a fault it sets
 * `fault->why`. The caller deletes the result, which outlives a fault that points into it. */
cJSON *strict_parse(const char *text, size_t length, JsonFault *fault);
