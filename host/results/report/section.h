/* Building the sections of a document. */
#pragma once

#include "results/report/numbers.h"

cJSON *json_append_object(cJSON *list);

cJSON *section_add(cJSON *document, const char *id, const char *title);
PRINTF(2) void section_add_line(cJSON *section, const char *format, ...);

/* A column of a table that has a row for each of some objects. */
typedef struct {
    const char *title;
    const char *parent, *key; /* the member, in the object or in its member `parent` */
    NumberFormat format;      /* NULL for text. The key "interval" gives both ends. */
    bool optional;            /* left out if it is 0 or null in every row */
} Column;

/* `columns` end with one that has no title. */
void section_set_table(cJSON *section, const Column *columns, const cJSON *objects);

void section_add_settings(cJSON *document, const cJSON *run);
void section_add_differences(cJSON *document, const cJSON *summary);
