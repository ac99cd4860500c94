/* Finding a file as a trial would, from the layers alone. It takes microseconds where starting a
 * sandbox takes milliseconds, which counts with thousands of tasks. */
#pragma once

#include "plan/sandbox_layout.h"

typedef struct {
    const Store *store;
    const SandboxLayout *layout;
    Layers layers;
    bool elsewhere;         /* the trials run on another machine, with its own /usr */
    bool is_early;          /* text layers may be unwritten. Such a view is for no other thread. */
    size_t workspace_looks; /* how often it has looked in there */
    Map known; /* the mode of each path on this machine that has been asked for, or 0 */
} SandboxView;

typedef struct {
    bool unknown; /* only the sandbox itself could tell */
    bool is_unwritten;
    mode_t mode; /* 0 if there is no such file */
    char *path;  /* where it lies on this machine */
} ViewedFile;

#define AUTO_VIEWED_FILE AUTO(viewed_file_free) ViewedFile

/* Follows links, and starts a relative path where commands start. A file that a higher layer hides
 * by replacing its whole folder may still be found. */
ViewedFile sandbox_view_find(SandboxView *view, const char *path);
/* Follows no link. `path` is absolute. */
ViewedFile sandbox_view_look_up(SandboxView *view, const char *path);
/* The absolute path with its links followed. The caller frees it. */
char *sandbox_view_resolve(SandboxView *view, const char *path);
/* In an early view, call this before opening the file's `path`. */
bool sandbox_view_make_readable(SandboxView *view, const ViewedFile *file, Error *error);
void viewed_file_free(ViewedFile *file);
void sandbox_view_free(SandboxView *view);
