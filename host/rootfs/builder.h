/* A sandbox that is there to be changed: it runs commands, and gives back what they did to its
 * files. Dockerfiles and `environment.setup` are built in one. */
#pragma once

#include "rootfs/image/users.h"
#include "sandbox/sandbox.h"

#define BUILD_MEMORY (4 * GIB) /* unless its limits say otherwise */

typedef struct {
    const Strings *argv;
    const Strings *variables; /* over PATH, HOME and the proxy's; may be nullptr */
    const char *folder;       /* nullptr for / */
    const ImageUser *user;    /* nullptr for root */
    const Buffer *input;      /* may be nullptr */
} BuildCommand;

typedef struct {
    const Strings *allow; /* hosts, which are held to the policy; may be nullptr */
    Amounts limits;       /* 0 for a default that suits a build; the time is for all commands */
    FILE *log;            /* takes what the commands print, escaped; may be nullptr */
    const BuildCommand *commands;
    size_t command_count;
} Builder;

/* Commits the store, runs the commands in turn in a root sandbox on the image, and ends what they
 * left running. One that fails is an error, with the end of its output if there is no log.
 * What they changed in `image` is applied to `memtree`, which has the same files. They get the time
 * that is left until `deadline`; the builder's limit is that of the whole build. It works in a
 * fiber and outside one. */
bool change_in_builder(const Image *image, const Builder *builder, uint64_t deadline,
                       MemTree *memtree, Error *error);

/* The same in any sandbox, but for its limits. Then `keep` takes the changes from it. */
typedef bool (*KeepChanges)(Sandbox *sandbox, void *context, Error *error);
bool builder_run(const SandboxSpec *spec, const Builder *builder, KeepChanges keep, void *context,
                 Error *error);

Ids ids_of(const ImageUser *user);
/* For an error: adds "; its output ended:" and those lines, escaped, unless there are none. */
void output_add_end(Buffer *text, const Buffer *output);
