/* Applies a TREE_CHANGES (util/archive/archive.h), which may be any part of a trial's changes.
 *
 * Renamed folders come first in the stream, and times last. A rename only saves room, since each
 * file that it moved has entries of its own. Whatever else it has done is undone, so that a change
 * that is kept from the verifier can't reach it within a renamed folder. */
#pragma once

#include "util/archive/archive.h"

/* `start` is the tree that lies under the extractor's folder. */
bool apply_changes(Extractor *extractor, int start, FILE *stream, Error *error);
