/* A repo or a fixture, as an experiment names it. */
#pragma once

#include "plan/reader.h"
#include "rootfs/inputs/repo.h"

typedef struct {
    Repo repo;      /* if `repo.url` is set. Its filter serves a fixture too. */
    char *path;     /* or this, as written */
    Buffer text;    /* or this */
    char *at;       /* clean; NULL if left out */
    bool at_folder; /* `at` was "." or ended with a slash: a file goes into it */
    bool executable;
    Switch unpack;
    Place place;
} Input;

typedef struct {
    Input *items;
    size_t count;
} Inputs;

/* A string stands for a repo's `url`, or for a fixture's `path`. */
bool read_repos(Reader *reader, void *inputs);
bool read_fixtures(Reader *reader, void *inputs);
/* Fixtures or repos. One path alone means that folder's contents. */
bool read_files(Reader *reader, void *inputs);
void inputs_free(Inputs *inputs);
