/* One trial's row and files for the page, shortened to about a given size. */
#pragma once

#include "results/results.h"

/* Adds a JSON object: `row`, a text for each file (`steps` stays JSON lines), `diff`, `left_out`,
 * and `shortened`, which names the parts that are not whole. If a file can't be read, `problem`
 * says why. */
bool details_add(Buffer *out, const Results *results, uint64_t index, uint64_t room, Error *error);
