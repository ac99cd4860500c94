/* A summary in words and tables, the same for text, Markdown and the page.
 *
 * A document is a JSON list of sections. Each has an `id`, a `title`, `lines` of prose, and `rows`
 * of text of which the first is the header. `align` has an "l" or "r" for each column. */
#pragma once

#include "util/json.h"

cJSON *document_make(const cJSON *summary);
/* Only the table of arms and the verdicts. */
cJSON *document_make_brief(const cJSON *summary);

void document_print_text(const cJSON *document, FILE *out);
void document_print_markdown(const cJSON *document, FILE *out);
