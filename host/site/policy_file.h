/* Reads a policy with the helper's own parser, and gives each error a line and a hint. */
#pragma once

#include "policy.h"
#include "util/buffer.h"
#include "util/error.h"

typedef struct {
    char *path;
    Buffer text;
    Policy policy;
} PolicyFile;

#define AUTO_POLICY_FILE AUTO(policy_file_free) PolicyFile

/* `file` starts as {}, and is freed even after an error. */
bool policy_file_read(const char *path, PolicyFile *file, Error *error);
void policy_file_free(PolicyFile *file);

/* "FILE:LINE: rules[2].trial.memory", counting from 1. The caller frees it. */
char *policy_file_place(const PolicyFile *file, const cJSON *node);
