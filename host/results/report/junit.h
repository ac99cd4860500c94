/* A run as JUnit XML: a suite for each arm, and a case for each trial. */
#pragma once

#include "results/report/dataset.h"

bool junit_print(const Dataset *dataset, FILE *out, Error *error);
