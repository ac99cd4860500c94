/* The filters --task, --agent and so on. A row is kept if, for each key that was given values, it
 * matches one of them. */
#pragma once

#include "results/results.h"
#include "util/map.h"

typedef enum {
    BY_TASK,
    BY_AGENT,
    BY_MODEL,
    BY_TREATMENT,
    BY_STATUS,
    BY_TAG,
    BY_COUNT
} SelectionKey;

extern const char *const SELECTION_KEYS[BY_COUNT];

/* Starts as {}, which keeps everything. */
typedef struct {
    Strings asked[BY_COUNT];    /* the caller's */
    StringMap wanted[BY_COUNT]; /* the same as keys, each with an empty value */
    StringMap tagged_tasks;     /* the ids of the tasks that have a wanted tag */
    bool narrows;               /* some key has a value */
} Selection;

/* Call it once `asked` is filled in, and before the others. The second plan may be nullptr. A
 * value that neither knows is an error. */
bool selection_prepare(Selection *selection, const cJSON *const plans[2], Error *error);
bool selection_keeps(const Selection *selection, const cJSON *row);
bool selection_keeps_task(const Selection *selection, const char *id);
bool selection_keeps_arm(const Selection *selection, const cJSON *arm); /* or a row's arm */
void selection_free(Selection *selection);
