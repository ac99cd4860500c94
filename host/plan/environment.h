/* What a sandbox is like. An experiment, a task and a treatment each give a part. */
#pragma once

#include "plan/access.h"
#include "plan/target.h"

/* Whatever is 0 or NULL is left to an earlier part, and at last to the defaults. */
typedef struct {
    Amounts limits;
    uint64_t output_max, changes_max;
    Switch memory_scratch, root;
    char *workdir;
    Strings variables, shared, path;
    cJSON *network, *secrets, *target, *location;
} Environment;

#define AUTO_ENVIRONMENT AUTO(environment_free) Environment

bool read_environment(Reader *reader, void *environment);
/* A time that is within the site's cap. */
bool read_time_limit(Reader *reader, void *milliseconds);

void environment_merge(Environment *into, const Environment *over);
void environment_fill_defaults(Environment *environment, const Site *site);
/* The base's variables, then the environment's, with `path` put before PATH. */
void environment_add_variables(const Environment *environment, Strings *variables);
void environment_free(Environment *environment);
