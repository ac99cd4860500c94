/* Running the host's own programs, such as git. A wait lets other fibers run. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

#define PROCESS_OUTPUT_MAX ((size_t)256 << 20)

typedef struct {
    const char *const *argv;  /* found on PATH */
    char *const *environment; /* nullptr for ours */
    const char *folder;       /* nullptr for ours */
    bool own_group;
    uint64_t timeout; /* milliseconds after which process_run kills it; 0 for none */
} Program;

/* `stdio` are its descriptors 0 to 2, with -1 for /dev/null. Signals are as by default. */
bool process_start(const Program *program, const int stdio[3], pid_t *pid, Error *error);
/* The exit status, or 128 plus the signal. At the deadline, or when the fiber is cancelled, it
 * kills the process or its group. */
int process_wait(pid_t pid, uint64_t deadline);

typedef struct {
    Buffer output, errors;
    int status;
} ProcessResult;

/* False only if it could not be run. `input` may be nullptr. */
bool process_capture(const Program *program, const Buffer *input, uint64_t deadline,
                     ProcessResult *result, Error *error);
void process_result_free(ProcessResult *result);
/* A status other than 0 is an error, with what the program said on its standard error. */
bool process_check(const Program *program, int status, const char *errors, Error *error);
/* Runs it and checks it so. `input` and `output` may be nullptr. */
bool process_run(const Program *program, const Buffer *input, Buffer *output, Error *error);
