/* The commands that look after a site. They are written in Lua, in plugins/trialbox/site/. */
#include "cli/command.h"
#include "results/output/call.h"
#include "site/native.h"

/* Calls the function that has the command's name, with a trialbox.SiteArguments. */
static int run_in_lua(const Arguments *arguments, Error *error) {
    const Command *command = arguments->command;
    cJSON *given = cJSON_CreateObject();
    json_set(given, "operands", json_new_strings(&arguments->operands));
    for (const Option *option = command->options; option && option->name; option++)
        json_set_text(given, option->name, option_text(arguments, option->name, nullptr));
    AUTO_POLICY_FILE file = {};
    BuiltIn module = {"trialbox.site", site_natives, &file};
    AUTO_JSON *status = built_in_call(&module, command->name, given, error);
    return status ? status->valueint : -1;
}

/* Whatever a probe finds, it raises no error. So one means that the Lua itself is damaged. */
static int run_doctor(const Arguments *arguments, Error *error) {
    int status = run_in_lua(arguments, error);
    if (status < 0)
        text_print(stdout,
                   "FAIL  plugins\n      the checks in %s can't be run: %s\n"
                   "        to mend: install trialbox again\n",
                   DATA_DIR "/plugins", error->text);
    return status != 0;
}

COMMAND(doctor) = {
    .name = "doctor",
    .operands = "",
    .summary = "Check that this machine can run trials, and say how to mend it",
    .details = "It needs no privilege, and exits with 1 if a check fails.",
    .group = GROUP_SITE,
    .run = run_doctor,
};

COMMAND(check) = {
    .name = "policy check",
    .operands = "[FILE]",
    .summary = "Check a site policy with the helper's own parser",
    .details = "With no FILE, it checks the installed one. It needs no privilege.",
    .group = GROUP_SITE,
    .options = (const Option[]){{"strict", nullptr, "exit with 1 on a warning too", 0}, {}},
    .run = run_in_lua,
};

COMMAND(explain) = {
    .name = "policy explain",
    .operands = "[USER]",
    .summary = "Show what the policy grants you, or another user",
    .details = "It exits with 1 if the user would be refused.",
    .group = GROUP_SITE,
    .options = (const Option[]){{"policy", "FILE", "a policy other than the installed one", 0}, {}},
    .run = run_in_lua,
};

COMMAND(ps) = {
    .name = "ps",
    .operands = "",
    .summary = "List your live trials; for root, everyone's",
    .details = "Amounts are what a trial has reserved. PID is the program that started it.",
    .group = GROUP_SITE,
    .options = (const Option[]){LISTING_FORMAT, {}},
    .run = run_in_lua,
};

COMMAND(end) = {
    .name = "kill",
    .operands = "[ID...]",
    .summary = "End live trials at once",
    .details = "A run goes on with its next trials. To end the run, signal the PID that ps shows.",
    .group = GROUP_SITE,
    .options = (const Option[]){{"all", nullptr, "all that ps lists; for root, everyone's", 0},
                                {"user", "USER", "all of one user's", 0},
                                {}},
    .run = run_in_lua,
};

COMMAND(usage) = {
    .name = "usage",
    .operands = "",
    .summary = "Show what you hold now, beside your totals; for root, each user",
    .details = "Each OF is the lowest of the user's total, their rule's pool and the site's total.",
    .group = GROUP_SITE,
    .options = (const Option[]){LISTING_FORMAT, {}},
    .run = run_in_lua,
};

COMMAND(drain) = {
    .name = "drain",
    .operands = "[on|off]",
    .summary = "Hold new trials back for maintenance, or show whether they are",
    .details = "Only root may switch it. It stays as it is across a reboot.",
    .group = GROUP_SITE,
    .options = (const Option[]){{"wait", nullptr, "return only when no trial is left", 0}, {}},
    .run = run_in_lua,
};
