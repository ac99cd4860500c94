/* Running trialbox-unpack. Archives are parsed by that program so that no other has to load
 * libarchive. */
#pragma once

#include "util/process.h"

#define UNPACK_PATH (PROGRAM_DIR "/trialbox-unpack")

typedef bool (*StreamReader)(FILE *stream, void *context, Error *error);

/* Runs a program, with `input` or -1 as its standard input, and has `read` take all that it prints.
 * If the program fails, the error is what it said. */
bool read_program(const Program *program, int input, StreamReader read, void *context,
                  Error *error);
