/* The user's library: short names for repos, kept in library.json in their configuration folder. */
#pragma once

#include "util/json.h"
#include "util/text.h"

/* $XDG_CONFIG_HOME/trialbox, or ~/.config/trialbox. The caller frees it. nullptr with no home. */
char *user_config_folder(void);

/* An object of names to {"url": ..., "ref": ...}. */
cJSON *library_load(Error *error);
/* Sets an entry, which it takes over, or with nullptr removes one. */
bool library_change(const char *name, cJSON *entry, Error *error);
bool library_name_is_valid(const char *name);
Phrase library_suggest(const cJSON *library, const char *name);
