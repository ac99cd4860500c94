/* Running git on the host, only ever on repos that the user named or that we made. */
#pragma once

#include "util/process.h"

typedef enum {
    GIT_AS_USER, /* with the user's configuration, for credentials and URL rewrites */
    GIT_PLAIN,   /* with no configuration and a fixed author and date: the same for everyone */
} GitMode;

/* Runs git in `folder`. `input` and `output` may be nullptr; a final newline is dropped. */
bool git_run(GitMode mode, const char *folder, const char *const *arguments, const Buffer *input,
             Buffer *output, Error *error);
/* git_run with GIT_PLAIN and no input. */
bool git_plain(const char *folder, const char *const *arguments, Buffer *output, Error *error);
/* Makes an empty repo that is to go into a sandbox. `settings` is added to its configuration. */
bool git_init(const char *folder, const char *branch, bool sha256, const char *settings,
              Error *error);
bool git_init_bare(const char *folder, const char *branch, bool sha256, Error *error);
/* Lets a bare repo of ours read the objects that the folder `lender` has in objects/. */
bool git_borrow_objects(const char *folder, const char *lender, Error *error);
/* Gives the repo whose .git is `to` a commit of the one at `from`, and with `history` the ancestors
 * that it has there. `common` is the folder with its objects. Nothing else comes along. */
bool git_fetch_commit(const char *to, const char *from, const char *common, const char *commit,
                      bool history, Error *error);
