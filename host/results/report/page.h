/* The data in a report's HTML page, which formats/html.lua fills in. All that comes from a run goes
 * in as JSON, which the page's code shows only as text. */
#pragma once

#include "results/report/dataset.h"

#define PAGE_DETAIL_SIZE (128 << 20)

/* `summary` and `document` are JSON. The second has the tables of formats/lib/document.lua. */
void page_print_data(FILE *out, const Dataset *dataset, const char *summary, const char *document);
