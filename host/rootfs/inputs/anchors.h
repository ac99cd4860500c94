/* Anchors: the ancestors at which a commit's snapshot is divided into layers (ancestor_layers.h).
 *
 * They follow from the commit's own history and nothing else. So neighbouring commits choose the
 * same ones, in any order and on any machine, and no choice tells of a later commit. */
#pragma once

#include "rootfs/inputs/repo.h"

/* Commits on the line of first parents, oldest first. The last may be the commit itself. A small
 * repo has none. */
typedef struct {
    Strings of_history;
    Strings of_files; /* the last few of those */
    size_t far_count; /* how many of the first are each thousands of commits from the one before */
} Anchors;

/* It remembers what it has read of the history, which makes it fast for the next commit. */
bool anchors_choose(Store *store, const RepoPin *pin, Anchors *anchors, Error *error);
void anchors_free(Anchors *anchors);
