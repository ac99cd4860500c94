/* What a sandbox is like beside its layers and limits: its workspace, its owners, and who acts in
 * it. The footings of a plan that agree in these share one. */
#pragma once

#include "rootfs/rootfs.h"

typedef struct {
    Ids ids;
    Strings variables; /* the base's and the image's */
} Actor;

/* The environment's services follow these. */
enum { ACTOR_AGENT, ACTOR_VERIFIER, ACTOR_SERVICES };

typedef struct {
    bool on_image, root;
    bool copies_verifier; /* its files are sent to init, and not mounted */
    char *workspace, *cwd;
    Ids owner;
    Buffer owners;
    Actor *actors;
    size_t actor_count;
    Digest digest; /* of what is the same at any site */
} Setting;

typedef struct {
    Setting **items;
    size_t count;
    StringMap places; /* the index of each, by a digest of all of it */
} Settings;

/* Finishes the Rootfs for a start's `sandbox` and `verify`. */
const Setting *setting_settle(Settings *settings, Rootfs *rootfs, const cJSON *start, Error *error);
/* Adds to an object the digests of what the image has settled: the workdir and the users. */
void setting_describe(const Setting *setting, cJSON *contents);
void settings_free(Settings *settings);
