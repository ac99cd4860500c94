/* A key or a secret that lies in a file on the submitter's machine. A worker is handed its contents
 * in a variable, so that it is never written to a disk there. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

/* The caller frees it. */
char *secret_file_variable(const char *path);
/* file_read, unless the file was handed over. */
bool secret_file_read(const char *path, size_t size_max, Buffer *out, Error *error);
