/* Rows that are printed as a table for people, or as JSON lines for programs. */
#pragma once

#include "cli/command.h"
#include "util/json.h"

#define LISTING_FORMAT                                                                             \
    { "format", "FORMAT", "text (default) or jsonl", 0 }

/* formats/lib/listing.lua has each command's columns. */
bool listing_print_rows(const Arguments *arguments, const cJSON *rows, Error *error);

/* For image.c, which still passes columns of its own. They are not used. */
typedef struct {
    const char *key, *title;
    enum { SHOW_PLAIN, SHOW_SIZE, SHOW_SECONDS } show;
} ListingColumn;
#define listing_print(arguments, columns, ...)                                                     \
    ((void)(columns), listing_print_rows(arguments, __VA_ARGS__))
