/* The disk space that a plan takes, and will take once all is built. */
#pragma once

#include "store/store.h"

typedef struct Plan Plan;

/* What the store lacks. */
typedef struct {
    size_t images, setups;
    uint64_t bytes; /* roughly what the images will add */
    bool partial;   /* their commands and downloads will add more */
    StringMap seen; /* by their pins' names: "" for one that the store has */
} DiskEstimate;

void disk_estimate_print(const Plan *plan, FILE *out);
