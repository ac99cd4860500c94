/* What trials may reach: providers, hosts, services and secrets (docs/models.md and
 * docs/connections.md). Each is checked as it is read, and kept as JSON in the form that the
 * gateway takes. A Lua function is kept as the number of its reference. */
#pragma once

#include "plan/reader.h"

/* The target of each is a cJSON *, which is made if it is NULL. */
bool read_network(Reader *reader, void *network);     /* allow, and services by name */
bool read_allow(Reader *reader, void *network);       /* allow alone */
bool read_secrets(Reader *reader, void *secrets);     /* by name: env or file */
bool read_providers(Reader *reader, void *providers); /* by name */
bool read_prices(Reader *reader, void *prices);       /* by model */
bool read_budgets(Reader *reader, void *budgets);     /* trial and run */
bool read_judge(Reader *reader, void *judge);         /* provider and model */

/* An agent's way to its model. */
typedef struct {
    char *provider, *steps;
    Strings extra_models;
} ModelAccess;

/* Patterns as Strings, which are not held to the policy. */
bool read_hosts(Reader *reader, void *patterns);
bool read_step_source(Reader *reader, void *text);

/* Members of `over` replace those of `*into`, and `false` removes one. */
void access_merge(cJSON **into, const cJSON *over);
void network_merge(cJSON **into, const cJSON *over);

/* For `check`: adds ", host example.org" and the like. */
void access_describe(Buffer *line, const cJSON *network, const cJSON *secrets);

/* For the readers. Each stores the value under its own key, in the object that `target` points to.
 */
cJSON *access_object(void *target);
bool access_keep(Reader *reader, void *target, cJSON *value);
bool access_keep_name(Reader *reader, void *target);
bool access_keep_path(Reader *reader, void *target);
bool access_keep_count(Reader *reader, void *target);
/* The value is a table with these fields. */
bool access_keep_fields(Reader *reader, void *target, const Field *fields);
