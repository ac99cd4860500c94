/* What an environment is made from, and what runs beside its agent: `base`, `setup` and `services`
 * (docs/environments.md). */
#pragma once

#include "plan/reader.h"
#include "rootfs/obtain_image.h"
#include "sandbox/init/protocol.h"

typedef struct {
    ImageSource source; /* with its paths as written; `what` is NULL for the system base */
    char *default_user, *default_workdir;
    bool keeps_history;
    Place place;
} Base;

typedef struct {
    Strings *commands; /* with none, it drops the setups before it */
    size_t command_count;
    Strings allow, variables;
    char *user;
    Amounts limits;
    Place place;
} Setup;

typedef struct {
    char *id, *user;
    Strings run, ready, variables;
    uint64_t port, time, interval;
    bool is_named; /* else `id` is made from its command */
    Place place;
} LocalService;

/* What one `environment` table gives. */
typedef struct {
    Base *base;
    Setup *setup;
    LocalService *services;
    size_t service_count;
} Provision;

bool read_base(Reader *reader, void *provision);
bool read_setup(Reader *reader, void *provision);
bool read_services(Reader *reader, void *provision);
bool service_replaces(const LocalService *later, const LocalService *earlier);
void provision_free(Provision *provision);

/* A string is run by `sh -c`, and a list is an argv. */
bool read_command(Reader *reader, void *argv);
/* What the user wrote, on one short line. The caller frees it. */
char *command_summary(const Strings *argv);
/* Paths in a sandbox, as Strings. A relative one starts in the workspace. */
bool read_paths(Reader *reader, void *paths);
bool read_workdir(Reader *reader, void *workdir);
/* The value's key, which lies below it, says which resource it is. */
bool read_amount(Reader *reader, Resource *resource, uint64_t *amount);
