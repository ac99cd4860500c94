/* The subcommands of `trialbox`. plugins/trialbox/commands.lua has their options and help, and the
 * build makes main's table from that. */
#pragma once

#include "site/site.h"

#define OPTIONS_MAX 32

#define EXIT_USAGE 2

typedef struct {
    const char *name;  /* without its dashes */
    const char *value; /* what help calls its value, or its two; nullptr for a switch */
    char letter;
} Option;

typedef struct Command Command;

typedef struct {
    const Command *command;
    Strings operands;
    Strings values[OPTIONS_MAX];
} Arguments;

/* A command has one of these. The first returns the exit status, or -1 with an error. */
typedef int CommandRun(const Arguments *arguments, Error *error);
typedef bool CommandAct(const Arguments *arguments, Error *error);

struct Command {
    const char *name, *operands, *help;
    size_t operands_min, operands_max;
    bool takes_program;    /* options end at the first operand */
    int failure;           /* the exit status for an error, if not 1 or EXIT_USAGE */
    const Option *options; /* up to one with no name */
    CommandRun *run;
    CommandAct *act;
};

CommandRun cli_branch, cli_doctor, cli_exec, cli_export, cli_extend, cli_gc, cli_in_lua,
    cli_regrade, cli_rerun, cli_results, cli_resume, cli_rm, cli_run, cli_show, cli_watch;
CommandAct cli_cancel, cli_check, cli_image_build, cli_image_freeze, cli_image_import,
    cli_image_list, cli_image_remove, cli_image_tag, cli_init, cli_library_add, cli_library_list,
    cli_library_remove, cli_pack, cli_report, cli_serve, cli_worker;

/* All values of an option in order; the last one or `fallback`; whether it was given. */
const Strings *option_values(const Arguments *arguments, const char *name);
const char *option_text(const Arguments *arguments, const char *name, const char *fallback);
bool option_given(const Arguments *arguments, const char *name);
/* These leave the result as it is if the option was not given. `choices` end with nullptr. */
bool option_count(const Arguments *arguments, const char *name, uint64_t *count, Error *error);
bool option_choice(const Arguments *arguments, const char *name, const char *const *choices,
                   int *index, Error *error);

/* --memory, --cpus and the like. With a `site`, each must be within its cap. */
bool option_limits(const Arguments *arguments, const Site *site, Amounts *limits, Error *error);

/* lua.c. Calls a function of plugins/trialbox/cli/. `context` is what else that needs, or nullptr.
 * The caller frees the result. nullptr is an error. */
cJSON *ask_lua(const Arguments *arguments, const char *function, const cJSON *context,
               Error *error);

/* For main. Sets `*help` in place of reading on when --help is among the words. */
bool arguments_parse(const Command *command, char **words, Arguments *arguments, bool *help,
                     Error *error);
void arguments_free(Arguments *arguments);
