/* Credentials that expire. Each cloud says how to fetch a Token; this keeps one for each provider,
 * and has it fetched anew before it expires, once for all the calls that need it. */
#pragma once

#include "gateway/server/provider.h"
#include "gateway/server/transfer.h"
#include "util/text.h"

#include <time.h>

#define CREDENTIALS_SIZE_MAX ((size_t)1 << 20) /* of a file, or of a token service's reply */

struct Token {
    char *secret;                 /* a bearer token; or with `key_id`, AWS's secret access key */
    char *key_id, *session_token; /* AWS's, or nullptr */
    char *quota_project;          /* Google's, or nullptr */
    time_t expires;               /* 0 for never */
};

/* A token that has not expired. It belongs to the provider, and lasts until the fiber waits. */
const Token *token_get(Provider *provider, TokenFetch fetch, Error *error);

/* For Credentials that have a `fetch`. The second sends the token as a bearer's. */
bool token_open(Provider *provider, Error *error);
bool token_authorize(Provider *provider, const Connection *connection, const char *method,
                     const char *url, const Buffer *body, Strings *headers, Error *error);
void token_forget(Provider *provider);

/* For a TokenFetch. */
char *copy_unless_null(const char *text);
void form_add(Buffer *form, const char *name, const char *value);
/* Posts to a token service, and waits for its reply even if the connection closes. */
bool token_post(Transfer *transfer, const char *url, const char *type, const Buffer *body,
                Error *error);
/* Posts the form to an OAuth 2 token service. */
bool token_request(const char *url, const Buffer *form, Token *token, Error *error);
/* Runs a program, with no input and a limit on its time, for what it prints. */
bool token_run(const char *const *argv, Buffer *output, Error *error);
