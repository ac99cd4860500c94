/* A file's contents in git's terms: their name, and their form in a binary patch. */
#pragma once

#include "results/diff/line_diff.h"

typedef struct {
    char hex[41];
} BlobName;

/* `git apply` wants these names on a binary patch. Nothing of ours relies on SHA-1. */
BlobName git_blob_name(Bytes contents);
/* Adds the contents as a "literal" block of a binary patch. */
void git_blob_add_literal(Buffer *out, Bytes contents);
