/* A trial in the Agent Trajectory Interchange Format, version 1.8. */
#pragma once

#include "results/results.h"

/* The caller frees the document. NULL after an error. */
cJSON *atif_of_trial(const Results *results, uint64_t index, Error *error);
