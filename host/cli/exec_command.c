/* The command of `exec` or `shell`, on our own screen. */
#include "cli/exec.h"
#include "cli/terminal.h"
#include "util/files.h"

#define EXIT_TIMEOUT 124

typedef struct {
    bool on_pty, to_terminal[2];
    TerminalFilter filters[2];
    Sandbox *sandbox;
    Strings notes; /* from the gateway, to be shown at the end */
} Screen;

static bool show_output(void *context, Stream stream, const char *data, size_t length) {
    Screen *screen = context;
    AUTO_BUFFER safe = {};
    if (stream == STREAM_STEPS)
        return false;
    int fd = STDOUT_FILENO + (int)stream;
    if (!screen->to_terminal[stream])
        return write_all(fd, data, length);
    (screen->on_pty ? terminal_confine : terminal_escape)(&screen->filters[stream], data, length,
                                                          &safe);
    return write_all(fd, safe.data, safe.length);
}

static bool take_events(void *context) {
    Screen *screen = context;
    sandbox_take_network_notes(screen->sandbox, &screen->notes);
    return true;
}

static bool run_on_screen(Sandbox *sandbox, SandboxCommand *command, CommandResult *result,
                          Error *error) {
    Screen screen = {.on_pty = command->flags & RUN_TERMINAL,
                     .to_terminal = {isatty(STDOUT_FILENO), isatty(STDERR_FILENO)},
                     .sandbox = sandbox};
    command->on_wake = take_events;
    command->on_output = show_output;
    command->context = &screen;
    if (screen.on_pty)
        terminal_make_raw();
    bool ran = sandbox_run(sandbox, command, result, error);
    for (Stream stream = 0; stream < LENGTH(screen.filters); stream++) {
        show_output(&screen, stream, "", 0);
        buffer_free(&screen.filters[stream].pending);
    }
    if (screen.on_pty)
        terminal_restore();
    take_events(&screen);
    for (size_t i = 0; i < screen.notes.count; i++)
        text_print(stderr, "trialbox: %s\n", screen.notes.items[i]);
    strings_free(&screen.notes);
    command->context = nullptr;
    return ran && (!result->stopped || fail(error, "can't write the command's output"));
}

static void name_limit(const Amounts *limits, Resource resource, bool reached) {
    if (reached)
        fprintf(stderr, "trialbox: the command reached its %s limit of %s\n",
                resource_names[resource], amount_format(resource, limits->of[resource]).text);
}

static int conclude(Sandbox *sandbox, const Amounts *limits, bool ran,
                    const CommandResult *result) {
    Usage usage = {};
    if (!ran || result->reply.exit_code)
        sandbox_measure(sandbox, &usage, IGNORED);
    name_limit(limits, TIME, result->timed_out);
    name_limit(limits, MEMORY, usage.oom_kills);
    name_limit(limits, PIDS, usage.refused_forks);
    name_limit(limits, DISK, result->reply.disk_full);
    if (ran && result->reply.exit_code == EXIT_FOREIGN_ABI)
        fputs("trialbox: " FOREIGN_ABI_TEXT "\n", stderr);
    if (result->timed_out)
        return EXIT_TIMEOUT;
    return ran ? result->reply.exit_code & 0xff : usage.oom_kills ? 128 + 9 : -1;
}

int exec_command(const Arguments *arguments, const ExecPlace *place, Error *error) {
    bool on_pty = same_text(arguments->command->name, "shell") && isatty(STDIN_FILENO);
    AUTO_STRINGS variables = {};
    AUTO_STRINGS argv = {};
    strings_add_all(&variables, place->variables);
    if (on_pty)
        strings_set_variable(&variables, "TERM", "xterm-256color");
    strings_merge_variables(&variables, option_values(arguments, "env"));
    strings_add_all(&argv, &arguments->operands);
    if (!argv.count)
        strings_add_each(&argv, place->shell);
    SandboxCommand command = {.argv = &argv,
                              .variables = &variables,
                              .folder = place->folder,
                              .flags = place->flags | RUN_ALONE | (on_pty ? RUN_TERMINAL : 0),
                              .output_max = UINT64_MAX,
                              .deadline = clock_now() + place->limits->of[TIME],
                              .forward_stdin = true};
    CommandResult result;
    bool ran = run_on_screen(place->sandbox, &command, &result, error);
    return conclude(place->sandbox, place->limits, ran, &result);
}
