/* The commands that look after a site. They are written in Lua, in plugins/trialbox/site/. */
#include "cli/command.h"
#include "results/output/call.h"
#include "site/native.h"

/* Calls the function that has the command's name, with a trialbox.SiteArguments. */
int cli_in_lua(const Arguments *arguments, Error *error) {
    const Command *command = arguments->command;
    cJSON *given = cJSON_CreateObject();
    json_set(given, "operands", json_new_strings(&arguments->operands));
    for (const Option *option = command->options; option->name; option++)
        json_set_text(given, option->name, option_text(arguments, option->name, nullptr));
    AUTO_POLICY_FILE file = {};
    BuiltIn module = {"trialbox.site", site_natives, &file};
    AUTO_JSON *status = built_in_call(&module, command->name, given, error);
    return status ? status->valueint : -1;
}

/* Whatever a probe finds, it raises no error. So one means that the Lua itself is damaged. */
int cli_doctor(const Arguments *arguments, Error *error) {
    int status = cli_in_lua(arguments, error);
    if (status < 0)
        text_print(stdout,
                   "FAIL  plugins\n      the checks in %s can't be run: %s\n"
                   "        to mend: install trialbox again\n",
                   DATA_DIR "/plugins", error->text);
    return status != 0;
}
