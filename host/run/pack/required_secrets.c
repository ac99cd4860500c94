/* What a stranger's experiment would read from its caller's variables and files. */
#include "run/pack/pack.h"

/* A built-in provider that the experiment only names is not among them: its key goes where it
 * always does. */
bool pack_check_required_secrets(const Plan *plan, const Strings *passed, Error *error) {
    AUTO_JSON *credentials = plan_call(plan, "credentials", nullptr, error);
    AUTO_MAP lines = {};
    AUTO_BUFFER list = {};
    JSON_EACH (required, json_get(credentials, "required")) {
        const char *variable = json_text(required, "env", nullptr),
                   *url = json_text(required, "url", nullptr);
        const char *source = variable ? variable : json_text(required, "file", "");
        if (json_flag(required, "built_in") || strings_contain(passed, source) ||
            (variable ? !getenv(source) : access(source, F_OK) < 0))
            continue;
        AUTO_FREE char *line =
            format_text("\n  your %s %s, %s %s", variable ? "variable" : "file", source,
                        url ? "as the key that is sent to" : "for its trials to see as",
                        url ? url : json_text(required, "name", ""));
        if (!map_set_once(&lines, line, strlen(line), ""))
            buffer_add_text(&list, line);
    }
    return credentials &&
           (!list.length ||
            fail(error, "the pack asks for these; agree to each with --pass NAME:%s", list.data));
}
