/* One file from which another account or machine starts the same trials: a run's plan and lock, its
 * sources and its layers. It holds no result and no secret. */
#pragma once

#include "plan/plan.h"

#define PACK_FORMAT 1
/* In its run.json: the digest of the source that is tasks.jsonl. */
#define PACKED_TASKS "task_keys"
#define PACK_LAYERS_LINE "layers\n"

typedef struct {
    Plan *plan;          /* loaded, with its store open */
    cJSON *recorded;     /* its run.json, which becomes the pack's */
    const char *sources; /* the run folder that has its sources */
    bool guess;          /* also refuse what only looks like a secret */
} Packing;

/* The file appears whole or not at all. */
bool pack_write(const Packing *packing, const char *path, Error *error);

/* Reads a hostile pack as far as its layers, which layers_import reads next. The sources go into
 * `folder`, as in a run's. Returns its run.json, or nullptr. */
cJSON *pack_read_head(FILE *in, const char *folder, Error *error);
