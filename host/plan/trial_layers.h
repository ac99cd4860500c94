/* The layers that a plan's trials start from. The plan owns them. */
#pragma once

#include "plan/sandbox_layout.h"

typedef struct Plan Plan;

/* For all tasks and treatments that agree in their sandbox, their verifier and their solution. */
typedef struct {
    Layers start, verifier, solution;
    const SandboxLayout *layout;
} TrialLayers;

/* Fills in the plan's `starts` and `agent_layers`. `system` is the system base. */
bool trial_layers_make(Plan *plan, const Layers *system, Error *error);
void trial_layers_free(TrialLayers *layers);
