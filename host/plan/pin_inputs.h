/* Turns a list of inputs into layers, and notes in the plan's pins what each was. */
#pragma once

#include "plan/plan.h"

typedef struct {
    Plan *plan;
    Rootfs *rootfs;
    const char *anchor; /* where a relative `at` starts */
    const char *role;   /* "" for what a trial starts with; else a prefix for the pins' names */
    Layers *layers;
} Layering;

bool layering_add(const Layering *layering, const Inputs *inputs, Error *error);
