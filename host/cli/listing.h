/* Rows that are printed as a table for people, or as JSON lines for programs. */
#pragma once

#include "cli/command.h"
#include "util/json.h"

#define LISTING_FORMAT                                                                             \
    { "format", "FORMAT", "text (default) or jsonl", 0 }

typedef struct {
    const char *key, *title;
    enum { SHOW_PLAIN, SHOW_SIZE, SHOW_SECONDS } show;
} ListingColumn;

/* The last of `columns` has no key. JSON lines hold all of a row, with or without a column. */
bool listing_print(const Arguments *arguments, const ListingColumn *columns, const cJSON *rows,
                   Error *error);
