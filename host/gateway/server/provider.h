/* A provider as all links share it: its key, and how many calls it will take at once. That number
 * halves when it pushes back, and grows again as calls succeed. */
#pragma once

#include "gateway/server/connection.h"
#include "util/hosts.h"

typedef struct Provider {
    struct Provider *next;
    cJSON *config;
    Url url;
    char *key; /* NULL if it needs none */
    Strings redactions;
    double limit, active;
    uint64_t paused_until;
    Fiber **queue;
    size_t queue_length;
} Provider;

/* It lasts as long as the program. The first use reads the key. */
Provider *provider_find(const cJSON *config, Error *error);
char *provider_url(const Provider *provider, const char *path, const char *query);

/* Waits for a turn, first come first served. False if the link closed first. */
bool provider_enter(Provider *provider, const Connection *connection);
void provider_leave(Provider *provider, bool succeeded);
/* Before leaving. `pause` is how long it asked everyone to wait. */
void provider_back_off(Provider *provider, uint64_t pause);
