/* What each trial of a plan starts from. */
#pragma once

#include "plan/sandbox_layout.h"

typedef struct Plan Plan;

/* The layers of one task under one treatment. */
typedef struct {
    Layers start, verifier, solution;
    const Setting *setting; /* NULL if no arm has that treatment */
} TrialLayers;

/* Fills in the plan's footings and its agents' layers. `base` is the system base. */
bool footings_make(Plan *plan, const Layers *base, Error *error);
void footing_free(TrialLayers *footing);
