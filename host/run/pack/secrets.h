/* Keeping secrets out of a pack. */
#pragma once

#include "plan/plan.h"
#include "run/pack/inflater.h"
#include "store/transfer.h"

typedef struct {
    Inspector inspector;   /* for the files of layers */
    Strings values, names; /* what may not be in the pack, and for each what it is */
    Strings urls;          /* of repos, with credentials */
    bool guess;
    size_t longest;                 /* of the values, and of a key */
    Buffer window, inflated_window; /* the last block of the file, and of what it inflates to */
    Inflater inflater;
} Screen;

#define AUTO_SCREEN AUTO(screen_free) Screen

bool screen_start(Screen *screen, const Plan *plan, bool guess, Error *error);
/* Takes the credentials out of repos' URLs in a source, and fails if a secret is left in it. */
bool screen_source(const Screen *screen, const char *path, Buffer *text, Error *error);
void screen_free(Screen *screen);
