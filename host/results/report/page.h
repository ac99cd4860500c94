/* A report as one HTML file. Its markup, style and code are the files in page/; all that comes from
 * a run goes in as JSON, which that code shows only as text. */
#pragma once

#include "results/report/dataset.h"

#define PAGE_DETAIL_SIZE (48 << 20)
/* Of a larger run, those that did not pass get their details first. */
#define PAGE_DETAILED_TRIALS_MAX 10000

/* `summary` and `document` are JSON. The second has the tables of formats/lib/document.lua. */
bool page_print(const Dataset *dataset, const char *summary, const char *document,
                uint64_t detail_size, FILE *out, Error *error);
