/* Archives are parsed by a program of their own, so that no other command loads that library. */
#pragma once

#include "util/process.h"

#define UNPACK_PATH PROGRAM_DIR "/trialbox-unpack"

typedef bool (*StreamReader)(FILE *stream, void *context, Error *error);

/* Runs a program, with `input` or -1 as its standard input, and has `read` take all that it prints.
 * If the program fails, the error is what it said. */
bool read_program(const Program *program, int input, StreamReader read, void *context,
                  Error *error);
