/* Running git on the host, only ever on repos that the user named or that we made. */
#pragma once

#include "util/process.h"

/* For each repo that a sandbox gets. Inode numbers and change times differ in each, so without the
 * first two settings the first `git status` would read every file. */
#define GIT_SANDBOX_SETTINGS                                                                       \
    "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n[gc]\n\tauto = 0\n"

typedef enum {
    GIT_AS_USER, /* with the user's configuration, for credentials and URL rewrites */
    GIT_PLAIN,   /* with no configuration and a fixed author and date: the same for everyone */
} GitMode;

/* Runs git in `folder`. `input` and `output` may be NULL; a final newline is dropped. */
bool git_run(GitMode mode, const char *folder, const char *const *arguments, const Buffer *input,
             Buffer *output, Error *error);
/* As git_run, where a status other than 0 is an answer and not an error. */
bool git_capture(GitMode mode, const char *folder, const char *const *arguments,
                 ProcessResult *result, Error *error);
