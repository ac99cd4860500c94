/* CSV as people save it. What can be read in only one way is read; the rest is an error that says
 * which option settles it. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

typedef struct {
    char delimiter; /* 0 to take it from the header */
    size_t skip;    /* lines above the header */
} TableOptions;

typedef struct {
    Strings names;
    Buffer cells; /* row after row, each cell followed by a NUL */
    size_t row_count;
} Table;

/* `text` is UTF-8 with no NUL and no BOM. */
bool table_parse(const char *text, TableOptions options, Table *table, Error *error);
void table_free(Table *table);
