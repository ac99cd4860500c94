/* What a sandbox is like. An experiment, a task and a treatment each give a part. */
#pragma once

#include "plan/access.h"
#include "plan/provision.h"
#include "plan/target.h"

/* Whatever is 0 or NULL is left to an earlier part, and at last to the defaults. */
typedef struct {
    Amounts limits;
    uint64_t output_max, changes_max, artifacts_max;
    Switch memory_scratch, root;
    char *workdir, *user, *conda, *venv;
    Strings variables, shared, path, artifacts;
    cJSON *network, *secrets, *target, *location;
    Provision given; /* only in a part */
    /* Only in a merged one, which borrows them from the parts. */
    const Base *base;
    const LocalService **services;
    size_t service_count;
} Environment;

#define AUTO_ENVIRONMENT AUTO(environment_free) Environment

bool read_environment(Reader *reader, void *environment);
/* A time that is within the site's cap. */
bool read_time_limit(Reader *reader, void *milliseconds);

void environment_merge(Environment *into, const Environment *over);
void environment_fill_defaults(Environment *environment, const Site *site);
/* Adds to the base's variables, and puts `path` before PATH. Commands start in `cwd`. */
void environment_add_variables(const Environment *environment, const char *cwd, Strings *variables);
void environment_free(Environment *environment);
