/* All that a report says, as the JSON that docs/results.md describes. The formats word their
 * tables from it. The caller frees what each function returns. */
#pragma once

#include "results/report/dataset.h"

#define PASS_AT_K_MAX 1000

cJSON *summary_make(const Dataset *dataset, size_t baseline);

/* Its parts, each from a file of its own. */
cJSON *summary_arms(const Dataset *dataset);
cJSON *summary_comparisons(const Dataset *dataset, size_t baseline);
cJSON *summary_warnings(const Dataset *dataset, const cJSON *arms, const cJSON *comparisons);
cJSON *summary_run(const Results *run);
cJSON *summary_differences(const Dataset *dataset);
