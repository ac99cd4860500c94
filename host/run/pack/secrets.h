/* Keeping secrets out of a pack. */
#pragma once

#include "plan/plan.h"
#include "store/transfer.h"

/* A variable or a file that an experiment reads a secret or a key from. */
typedef struct {
    const char *variable, *file; /* one of them */
    const char *secret;          /* the secret's name, or... */
    const cJSON *provider;       /* ...whose key it is */
} Demand;

typedef struct {
    Demand *items;
    size_t count;
} Demands;

/* They point into the plan. The caller frees `items`. */
Demands plan_demands(const Plan *plan);

typedef struct {
    Inspector inspector;   /* for the files of layers */
    Strings values, names; /* what may not be in the pack, and for each what it is */
    Strings urls;          /* of repos, with credentials */
    bool guess;
    size_t longest;
    Buffer seam; /* the end of the last block that was inspected */
} Screen;

#define AUTO_SCREEN AUTO(screen_free) Screen

void screen_start(Screen *screen, const Plan *plan, bool guess);
/* Takes the credentials out of repos' URLs in a source, and fails if a secret is left in it. */
bool screen_source(const Screen *screen, const char *path, Buffer *text, Error *error);
void screen_free(Screen *screen);
