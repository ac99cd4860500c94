/* What the files of `exec` and `shell` share. */
#pragma once

#include "cli/command.h"
#include "sandbox/sandbox.h"

/* exec_command.c. What a sandbox gives the command of `exec` or `shell`. */
typedef struct {
    Sandbox *sandbox;
    const Amounts *limits;
    const Strings *variables;
    const char *folder;
    const char *const *shell; /* the command if none is given, up to a nullptr */
    uint32_t flags;           /* further RUN_... */
} ExecPlace;

/* Runs the command on our standard input and output, and names the limits that it reached. Returns
 * the status to exit with, or -1 with an error. */
int exec_command(const Arguments *arguments, const ExecPlace *place, Error *error);

/* exec_task.c. The same in the sandbox that a task of --experiment starts with. */
int exec_in_task(const Arguments *arguments, Error *error);
/* The same in the sandbox of a stored trial, which --trial names. */
int exec_in_stored_trial(const Arguments *arguments, Error *error);
