/* The layers that a plan's trials start from. The plan owns them. */
#pragma once

#include "plan/sandbox_layout.h"

typedef struct Plan Plan;

/* For all tasks and treatments that agree in their sandbox, their verifier and their solution. A
 * container has one too, and so has a verifier's own environment, which then holds its files. */
typedef struct TrialLayers {
    Layers start, verifier, solution;
    Layers turn; /* of a start that stands for a turn, the fixtures that arrive with that */
    const SandboxLayout *layout; /* nullptr until it is pinned */
    Volumes volumes;
    struct TrialLayers *containers; /* in the order of the sandbox's `containers` */
    size_t container_count;
    struct TrialLayers *own_verifier; /* for `verify.environment`, or nullptr */
    char *failure;           /* why its image or a setup could not be made; it then has no layers */
    bool is_copy;            /* all that it points to belongs to another */
    bool has_checked_agents; /* for agent_programs.c */
    Strings inputs;          /* the absolute path of each of `verify.inputs` */
} TrialLayers;

/* What lasts from one start to the next. */
typedef struct {
    Plan *plan;
    const Layers *system; /* the system base */
    StringMap shared;     /* the folders that have been looked at */
    size_t most_agent_layers;
    struct Started {
        Digest digest; /* of its image and options */
        Rootfs rootfs;
    } started[4]; /* the latest on images, as rootfs_start left them */
    size_t start_count;
} Pinning;

void pinning_free(Pinning *pinning);

/* Pins the agents' files, and gives the plan its `starts`, none of them pinned. */
bool trial_layers_begin(Pinning *pinning, Error *error);
/* Pins one start, or leaves it empty. `pinned` gets what plan/init.lua's `note_pinned` takes. */
bool trial_layers_pin(Pinning *pinning, size_t number, cJSON *pinned, Error *error);
/* After that has failed: the start's trials will be errors, with this one's text. */
bool trial_layers_give_up(Plan *plan, size_t number, cJSON *pinned, Error *error);
/* All that it takes to pin one start. The others stay as they are, and where they are. */
bool trial_layers_make_one(Plan *plan, const Layers *system, size_t number, Error *error);
/* Puts on the disk each text layer that the trial with this spec could need. That comes before its
 * agent, which could fill the disk. */
bool trial_layers_write(const Plan *plan, const cJSON *spec, Error *error);
void trial_layers_free(TrialLayers *layers);
