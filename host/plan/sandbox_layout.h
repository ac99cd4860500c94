/* What a sandbox is like beside its layers and limits: its workspace, who owns its files, and who
 * runs its commands. These depend on the image, so they are known only once that is pinned. A list
 * of owners can be long, so all TrialLayers that agree in them share one layout, which the plan
 * owns. */
#pragma once

#include "rootfs/rootfs.h"

/* What a user's commands start with. */
typedef struct {
    Ids ids;
    Strings variables; /* the base's and the image's */
} Credentials;

/* Places in a layout's `users`. The first is also a container's own. Each of the environment's
 * services has one, from the last on, and then each of the verifier's `collect` commands. */
enum { USER_AGENT, USER_VERIFIER, USER_SERVICES };

typedef struct {
    bool on_image, root;
    bool copies_verifier; /* its files are sent to init, and not mounted */
    char *workspace, *cwd;
    cJSON *startup; /* of its image, as in an ImageConfig */
    Ids owner;
    Buffer owners;
    Credentials *users;
    size_t user_count, first_collector;
    Digest digest;                      /* of what is the same at any site */
    Digest of_users[USER_SERVICES + 1]; /* the same for the agent, the verifier and all services */
} SandboxLayout;

typedef struct {
    Map distinct;     /* each SandboxLayout, by a text that stands for all of it */
    bool uses_system; /* one of them is on the system base */
    bool prefer_root; /* so that commands can run as any user, where the policy allows it */
} SandboxLayouts;

/* Finishes the Rootfs of a sandbox. `verifier` is nullptr unless one runs in it, and `collect` has
 * the commands that may run in it after the agent. */
const SandboxLayout *sandbox_layout_make(SandboxLayouts *layouts, Rootfs *rootfs,
                                         const cJSON *sandbox, const cJSON *verifier,
                                         const cJSON *collect, Error *error);
/* Adds to an object the digests of what the image has settled: the workdir and the users. */
void sandbox_layout_describe(const SandboxLayout *layout, cJSON *contents);
/* The words of a container's `entrypoint` and `run`, with its image's for those that it lacks. */
Strings container_command(const cJSON *container, const cJSON *startup);
void sandbox_layouts_free(SandboxLayouts *layouts);
