/* Running git on the host, only ever on repos that the user named or that we made. */
#pragma once

#include "util/process.h"
#include "util/progress.h"

typedef enum {
    GIT_AS_USER, /* with the user's configuration, for credentials and URL rewrites */
    GIT_PLAIN,   /* with no configuration and a fixed author and date: the same for everyone */
} GitMode;

/* Runs git in `folder`. `input` and `output` may be nullptr; a final newline is dropped. */
bool git_run(GitMode mode, const char *folder, const char *const *arguments, const Buffer *input,
             Buffer *output, Error *error);
/* Starts it as GIT_AS_USER, with that descriptor for its output, and does not wait. */
bool git_start(const char *folder, const char *const *arguments, int output, pid_t *pid,
               Error *error);
/* Runs a `fetch --progress` as GIT_AS_USER, and counts the objects that come. */
bool git_run_with_progress(const char *folder, const char *const *arguments, Progress *progress,
                           Error *error);
/* git_run with GIT_PLAIN and no input. */
bool git_plain(const char *folder, const char *const *arguments, Buffer *output, Error *error);
/* Makes an empty repo that is to go into a sandbox. `settings` is added to its configuration. */
bool git_init(const char *folder, const char *branch, bool sha256, const char *settings,
              Error *error);
bool git_init_bare(const char *folder, const char *branch, bool sha256, Error *error);
/* Lets a bare repo of ours read the objects that the folder `lender` has in objects/. */
bool git_borrow_objects(const char *folder, const char *lender, Error *error);
/* Writes the commit graph of the repo whose .git is `from` into the folder `to`. A repo that
 * borrows from that folder walks its history many times as fast. */
bool git_write_commit_graph(const char *from, const char *to, Error *error);

/* The part of a repo that a sandbox may see. */
typedef struct {
    const char *commit;
    bool history;      /* the ancestors that the repo has of it */
    bool tags;         /* those that lead to any of these commits */
    const char *graph; /* a folder from git_write_commit_graph, or nullptr */
} GitPart;

/* Adds a line ID:REF for each tag of that part of the repo whose .git is `from`. */
bool git_list_tags(const char *from, const GitPart *part, Buffer *tags, Error *error);
/* Gives the repo whose .git is `to` a part of the one at `from`, and nothing else. `common` is the
 * folder with its objects. `tags` are from git_list_tags. */
bool git_fetch_part(const char *to, const char *from, const char *common, const GitPart *part,
                    const Buffer *tags, Error *error);
