/* The subcommands of `trialbox`. Each is a table in a file of its own, and lists itself. */
#pragma once

#include "site/site.h"

#define OPTIONS_MAX 32

#define EXIT_USAGE 2

typedef struct {
    const char *name;  /* without its dashes */
    const char *value; /* what help calls its value, or its two; nullptr for a switch */
    const char *help;
    char letter;
} Option;

#define LISTING_FORMAT {"format", "FORMAT", "text (default) or jsonl", 0}

typedef struct Command Command;

typedef struct {
    const Command *command;
    Strings operands;
    Strings values[OPTIONS_MAX];
} Arguments;

typedef enum { GROUP_RUN, GROUP_RESULTS, GROUP_SANDBOX, GROUP_INPUTS, GROUP_SITE } CommandGroup;

struct Command {
    const char *name; /* one word, or two as in "library add" */
    /* As help shows them, which also says how many there may be: "[A]" is optional, and "A..." may
     * be repeated. */
    const char *operands;
    const char *summary, *details;
    CommandGroup group;
    bool takes_program;    /* options end at the first operand */
    int failure;           /* the exit status for an error, if not 1 or EXIT_USAGE */
    const Option *options; /* up to one with no name */
    /* It has one of these. `run` returns the exit status, or -1 with an error. */
    int (*run)(const Arguments *arguments, Error *error);
    bool (*act)(const Arguments *arguments, Error *error);
};

void command_register(const Command *command);

/* COMMAND(name) = {...}; defines a command and lists it. */
#define COMMAND(name)                                                                              \
    static const Command name;                                                                     \
    __attribute__((constructor)) static void register_##name(void) {                               \
        command_register(&(name));                                                                 \
    }                                                                                              \
    static const Command name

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

/* For main. Sets `*help` in place of reading on when --help is among the words. */
bool arguments_parse(const Command *command, char **words, Arguments *arguments, bool *help,
                     Error *error);
void arguments_free(Arguments *arguments);
void command_print_help(const Command *command);
