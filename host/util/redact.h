/* Keeping secrets out of what is recorded. Each is overwritten with as many asterisks, so that
 * sizes and offsets stay true. */
#pragma once

#include "util/json.h"

/* A shorter text would also match where it is not meant. */
#define SECRET_LENGTH_MIN 8

/* Adds the secret, and its forms within JSON and within a URL. */
void redactions_add(Strings *redactions, const char *secret);
/* These return whether there was anything to redact. */
bool redact_bytes(const Strings *redactions, char *data, size_t length);
bool redact_json(const Strings *redactions, cJSON *node);
/* How much of a stream's end has to be held back, as it may be the start of a secret. */
size_t redact_open_end(const Strings *redactions, const char *data, size_t length);
