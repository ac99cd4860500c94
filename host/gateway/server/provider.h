/* A provider, shared by all connections: its key, and a limit on concurrent calls. The limit halves
 * when the provider says that it is overloaded, and grows back as calls succeed. */
#pragma once

#include "gateway/server/connection.h"
#include "util/hosts.h"

typedef struct Provider {
    struct Provider *next;
    cJSON *config;
    Url url;
    char *key; /* nullptr if it needs none */
    Strings redactions;
    double limit, active;
    uint64_t paused_until;
    Fiber **queue;
    size_t queue_length;
} Provider;

/* It lasts as long as the program. The first use reads the key. */
Provider *provider_find(const cJSON *config, Error *error);
char *provider_url(const Provider *provider, const char *path, const char *query);

/* Waits for a free slot, first come first served. False if the connection closed first; otherwise
 * provider_leave must follow. */
bool provider_enter(Provider *provider, const Connection *connection);
void provider_leave(Provider *provider, bool succeeded);
/* Call it before provider_leave. No call starts for `pause` milliseconds. */
void provider_back_off(Provider *provider, uint64_t pause);
