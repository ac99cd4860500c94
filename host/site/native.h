/* What the site's commands, which are Lua, ask of the kernel, the name service and the helper.
 * plugins/trialbox/site/native.lua describes each function. */
#pragma once

#include "site/policy_file.h"
#include "util/native.h"

/* Their context is a PolicyFile, which starts as {}, and holds the policy that was read last. */
extern const NativeFunction site_natives[];
/* Two of them, which need no context. */
cJSON *real_path(void *, const cJSON *path, Error *error);
cJSON *list_folder(void *, const cJSON *path, Error *error);
