/* trialbox: finds the subcommand, runs it, and is the one place that prints errors. */
#include "cli/command.h"
#include "util/interrupt.h"
#include "util/text.h"

#include <fcntl.h>

#define COMMANDS_MAX 64

static const Command *commands[COMMANDS_MAX];
static size_t command_count;

void command_register(const Command *command) {
    size_t i = command_count++;
    for (; i && strcmp(commands[i - 1]->name, command->name) > 0; i--)
        commands[i] = commands[i - 1];
    commands[i] = command;
}

/* Lists the commands whose first word is `family`, or all. */
static void list_commands(FILE *out, const char *family) {
    static const char *const titles[] = {"Experiments", "Results", "Sandboxes", "Inputs", "Site"};
    fputs("usage: trialbox COMMAND [ARGUMENT...]\n", out);
    for (CommandGroup group = 0; group < LENGTH(titles); group++) {
        bool titled = false;
        for (size_t i = 0; i < command_count; i++) {
            if (commands[i]->group != group || (family && !starts_with(commands[i]->name, family)))
                continue;
            if (!titled)
                fprintf(out, "\n%s\n", titles[group]);
            titled = true;
            fprintf(out, "  %-16s %s\n", commands[i]->name, commands[i]->summary);
        }
    }
    fputs("\nEach command takes --help.\n", out);
}

static bool is_help(const char *word) {
    return same_text(word, "--help") || same_text(word, "-h") || same_text(word, "help");
}

static int run_command(const Command *command, char **words, bool help) {
    AUTO(arguments_free) Arguments arguments = {};
    Error error;
    bool parsed = help || arguments_parse(command, words, &arguments, &help, &error);
    int status = parsed ? 0 : -1;
    if (help)
        command_print_help(command);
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

static int dispatch(char **words, bool help) {
    AUTO_FREE char *family = format_text("%s ", words[0]);
    Suggestion suggestion = {.word = words[0]};
    bool has_family = false;
    for (size_t i = 0; i < command_count; i++) {
        const char *name = commands[i]->name;
        if (same_text(name, words[0]))
            return run_command(commands[i], words + 1, help);
        if (starts_with(name, family) && words[1] && same_text(name + strlen(family), words[1]))
            return run_command(commands[i], words + 2, help);
        has_family = has_family || starts_with(name, family);
        suggestion_consider(&suggestion, name);
    }
    help = has_family && (help || (words[1] && is_help(words[1])));
    if (has_family)
        list_commands(help ? stdout : stderr, family);
    else
        text_print(stderr, "trialbox: unknown command \"%s\"%s\n", words[0],
                   suggestion.best ? suggestion_phrase(&suggestion).text : "; see trialbox --help");
    return help ? 0 : EXIT_USAGE;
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
    list_commands(help ? stdout : stderr, nullptr);
    return help ? 0 : EXIT_USAGE;
}
