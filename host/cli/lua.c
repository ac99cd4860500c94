/* What the commands leave to Lua: all of those that look after a site (plugins/trialbox/site/), and
 * some of the others' reading of their options (plugins/trialbox/cli/). */
#include "cli/command.h"
#include "results/output/call.h"
#include "site/native.h"

/* The function gets a trialbox.Arguments. */
static cJSON *call_with_arguments(const char *module, const char *function,
                                  const Arguments *arguments, const cJSON *context, Error *error) {
    cJSON *given = cJSON_CreateObject(), *values = cJSON_AddObjectToObject(given, "values");
    json_set(given, "operands", json_new_strings(&arguments->operands));
    json_set_copy(given, "context", context);
    for (const Option *option = arguments->command->options; option->name; option++) {
        json_set_text(given, option->name, option_text(arguments, option->name, nullptr));
        json_set(values, option->name, json_new_strings(option_values(arguments, option->name)));
    }
    AUTO_POLICY_FILE file = {};
    return built_in_call(&(BuiltIn){module, site_natives, &file}, function, given, error);
}

cJSON *ask_lua(const Arguments *arguments, const char *function, const cJSON *context,
               Error *error) {
    return call_with_arguments("trialbox.cli", function, arguments, context, error);
}

int cli_in_lua(const Arguments *arguments, Error *error) {
    AUTO_JSON *status =
        call_with_arguments("trialbox.site", arguments->command->name, arguments, nullptr, error);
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
