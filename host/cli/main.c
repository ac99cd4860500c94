/* trialbox: finds the subcommand, runs it, and is the one place that prints errors. */
#include "cli/command.h"
#include "util/interrupt.h"
#include "util/text.h"

#include <fcntl.h>

/* Commands whose names have the same first word, such as "image". */
typedef struct {
    const char *name, *help;
} Family;

/* `commands`, by name; `families`; and `overview`, which lists all commands. */
#include "commands.h"

static bool is_help(const char *word) {
    return same_text(word, "--help") || same_text(word, "-h") || same_text(word, "help");
}

static int run_command(const Command *command, char **words, bool help) {
    AUTO(arguments_free) Arguments arguments = {};
    Error error;
    bool parsed = help || arguments_parse(command, words, &arguments, &help, &error);
    int status = parsed ? 0 : -1;
    if (help)
        fputs(command->help, stdout);
    else if (parsed && command->run)
        status = command->run(&arguments, &error);
    else if (parsed && !command->act(&arguments, &error))
        status = -1;
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout))) {
        error_set_errno(&error, "can't write the output");
        status = -1;
    }
    if (status >= 0)
        return status;
    text_print(stderr, "trialbox: %s\n", error.text);
    return command->failure ? command->failure : parsed ? 1 : EXIT_USAGE;
}

static int list_commands(const char *list, bool was_asked_for) {
    fputs(list, was_asked_for ? stdout : stderr);
    return was_asked_for ? 0 : EXIT_USAGE;
}

static int dispatch(char **words, bool help) {
    AUTO_FREE char *two_words = format_text("%s %s", words[0], words[1] ? words[1] : "");
    Suggestion suggestion = {.word = words[0]};
    for (const Command *command = commands; command < commands + LENGTH(commands); command++) {
        if (same_text(command->name, words[0]))
            return run_command(command, words + 1, help);
        if (same_text(command->name, two_words))
            return run_command(command, words + 2, help);
        suggestion_consider(&suggestion, command->name);
    }
    for (size_t i = 0; i < LENGTH(families); i++)
        if (same_text(families[i].name, words[0]))
            return list_commands(families[i].help, help || (words[1] && is_help(words[1])));
    text_print(stderr, "trialbox: unknown command \"%s\"%s\n", words[0],
               suggestion.best ? suggestion_phrase(&suggestion).text : "; see trialbox --help");
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    /* A socket must never take the place of a closed standard stream. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return 1;
    interrupt_enable();
    if (argc == 2 && same_text(argv[1], "--version")) {
        puts("trialbox " VERSION);
        return 0;
    }
    bool help = argc > 1 && is_help(argv[1]);
    if (argc > 1 + help)
        return dispatch(argv + 1 + help, help);
    return list_commands(overview, help);
}
