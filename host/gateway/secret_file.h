/* A key or secret that is kept in a file on the machine that submits a run. A remote worker gets
 * the file's contents in an environment variable, so they are never written to its disk. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

/* The name of the variable that stands for this file. The caller frees it. */
char *secret_file_variable(const char *path);
/* file_read, but from that variable if it is set. */
bool secret_file_read(const char *path, size_t size_max, Buffer *out, Error *error);
