/* A provider, shared by all connections: its key, and a limit on concurrent calls. The limit halves
 * when the provider says that it is overloaded, and grows back as calls succeed. */
#pragma once

#include "gateway/server/connection.h"
#include "util/hosts.h"

typedef struct Provider Provider;
typedef struct Token Token; /* credentials/token.h */

/* It may wait. If it fails for a cause that may pass, the error's code is EAGAIN. */
typedef bool (*TokenFetch)(const Provider *provider, Token *token, Error *error);

/* A kind of credentials that is more than a fixed key. A provider's `credentials` names one. */
typedef struct {
    bool reads_key_file; /* itself, as that holds more than a key */
    /* At the provider's first use, so before any trial: fails if the user has none. It may wait.
     * May be nullptr. */
    bool (*open)(Provider *provider, Error *error);
    /* As provider_authorize. `headers` already has all the others, for a signature to cover. */
    bool (*authorize)(Provider *provider, const Connection *connection, const char *method,
                      const char *url, const Buffer *body, Strings *headers, Error *error);
    void (*forget)(Provider *provider); /* nullptr if new ones can't be had */
    TokenFetch fetch;                   /* for a cloud's */
} Credentials;

extern const Credentials aws_credentials, codex_credentials, entra_credentials, google_credentials;

struct Provider {
    Provider *next;
    cJSON *config;
    Url url;
    char *key;                      /* from `key_env` or `key_file`, or nullptr */
    const Credentials *credentials; /* nullptr if the key is sent as it is */
    void *credentials_state;        /* theirs to use; one block, if `open` fails */
    /* Credentials add each secret that they come by. */
    Strings redactions;
    double limit, active;
    uint64_t paused_until;
    Fiber **queue;
    size_t queue_length;
};

/* It lasts as long as the program. The first use reads the key. */
Provider *provider_find(const cJSON *config, Error *error);
/* Where a route such as "/v1/messages" is served. `query` is empty or starts with "?", and goes
 * after the query of the provider's own URL. The caller frees it. */
char *provider_url(const Provider *provider, const char *route, const char *query);
/* Adds the provider's `headers` and its credentials, in place of any of the same names, and has the
 * connection redact them. It may wait for a token to be refreshed. If it fails for a cause that may
 * pass, the error's code is EAGAIN. */
bool provider_authorize(Provider *provider, Connection *connection, const char *method,
                        const char *url, const Buffer *body, Strings *headers, Error *error);
/* After a 401. True if the next call may have other credentials, so that one more try is of use. */
bool provider_forget_credentials(Provider *provider);
/* Sets "NAME: PREFIXVALUE", in place of any header of that name. */
void provider_set_header(Strings *headers, const char *name, const char *prefix, const char *value);

/* Waits for a free slot, first come first served. False if the connection closed first; otherwise
 * provider_leave must follow. `wait` sleeps until its fiber is woken or the time has come. */
bool provider_enter(Provider *provider, const Connection *connection,
                    bool (*wait)(void *context, uint64_t until), void *context);
void provider_leave(Provider *provider, bool succeeded);
/* Call it before provider_leave. No call starts for `pause` milliseconds. */
void provider_back_off(Provider *provider, uint64_t pause);
