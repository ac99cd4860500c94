/* Users and groups, from whatever sources the name service has. */
#pragma once

#include "policy.h"
#include "util/error.h"
#include "util/text.h"

/* With the groups of this process, as the helper will see them. */
Identity identity_of_caller(void);
/* With the groups that a new login would have. A uid with no account has none. */
Identity identity_of_user(uid_t uid);
void identity_free(Identity *identity);

/* Reads a user's name or number. */
bool user_parse(const char *text, uid_t *uid, Error *error);
/* The number, for a uid with no account. */
Phrase user_name(uid_t uid);
