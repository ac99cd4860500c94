#include "plan/target.h"

#include "plan/plan.h"
#include "util/process.h"

#include <ctype.h>
#include <fnmatch.h>

bool target_check_place(const char *on, Error *error) {
    if (same_text(on, "local") || same_text(on, "slurm"))
        return true;
    const char *host = starts_with(on, "ssh://") ? on + strlen("ssh://") : "";
    size_t length = strcspn(host, "/");
    bool ok = length && *host != '-';
    for (size_t i = 0; i < length; i++)
        ok &= (isalnum((unsigned char)host[i]) || strchr("._-@:[]", host[i])) &&
              !(host[i] == '@' && host[i + 1] == '-');
    return ok || fail(error, "\"%s\" is not local, slurm or ssh://[USER@]HOST[:PORT]", on);
}

bool target_check_option(const char *option, Error *error) {
    if (!starts_with(option, "--") || !isalpha((unsigned char)option[2]))
        return fail(error, "\"%s\" must be a long option of sbatch, such as --qos=low", option);
    size_t length = strcspn(option, "=");
    /* sbatch takes any start of an option's name. */
    for (const char *const *own =
             ARGV("--array", "--chdir", "--clusters", "--error", "--export", "--export-file",
                  "--get-user-env", "--job-name", "--output", "--test-only", "--wait", "--wrap");
         *own; own++)
        if (strncmp(*own, option, length) == 0)
            return fail(error, "sbatch's %s can't be passed through", *own);
    return true;
}

static bool keep_place(Reader *reader, void *target) {
    AUTO_FREE char *on = NULL;
    if (!read_name(reader, &on) || !target_check_place(on, reader->error))
        return false;
    json_set_text(access_object(target), "on", on);
    return true;
}

static bool keep_names(Reader *reader, void *target) {
    AUTO_STRINGS names = {0};
    return read_strings(reader, &names) && access_keep(reader, target, json_new_strings(&names));
}

static bool keep_options(Reader *reader, void *target) {
    if (!keep_names(reader, target))
        return false;
    JSON_EACH (option, json_get(access_object(target), "options"))
        if (!target_check_option(option->valuestring, reader->error))
            return false;
    return true;
}

bool read_target(Reader *reader, void *target) {
    static const Field fields[] = {
        {"on", keep_place, 0, false},
        {"partition", access_keep_name, 0, false},
        {"account", access_keep_name, 0, false},
        {"options", keep_options, 0, false},
        {"workers", access_keep_count, 0, false},
        {"program", access_keep_name, 0, false},
        {"env", keep_names, 0, false},
        {0},
    };
    return lua_istable(reader->lua, -1) ? read_fields(reader, fields, target)
                                        : keep_place(reader, target);
}

bool read_location(Reader *reader, void *location) {
    AUTO_STRINGS patterns = {0};
    if (!read_strings(reader, &patterns))
        return false;
    if (!patterns.count || strings_contain(&patterns, ""))
        return fail(reader->error, "must name a location, or list several");
    json_set(access_object(location), "any", json_new_strings(&patterns));
    return true;
}

static bool check_no_target(const Plan *plan, const Contribution *gives, const Place *place,
                            Error *error) {
    if (!gives->environment.target)
        return true;
    error_set(error, "a run has one target; give it in the experiment's own environment");
    return fail_at(&plan->script, place, error);
}

bool plan_check_target(const Plan *plan, Error *error) {
    for (size_t i = 0; i < plan->task_count; i++)
        if (!check_no_target(plan, &plan->tasks[i]->gives, &plan->tasks[i]->place, error))
            return false;
    for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++)
        if (!check_no_target(plan, &arm->treatment->gives, &arm->treatment->place, error))
            return false;
    return true;
}

static void add_location(cJSON *required, const Contribution *gives) {
    const cJSON *any = json_get(gives->environment.location, "any");
    JSON_EACH (known, any ? required : NULL)
        if (cJSON_Compare(known, any, true))
            return;
    if (any)
        cJSON_AddItemToArray(required, cJSON_Duplicate(any, true));
}

/* The whole experiment travels, so a task that was not chosen has its say too. */
cJSON *plan_locations(const Plan *plan) {
    const Experiment *experiment = &plan->experiment;
    cJSON *required = cJSON_CreateArray();
    add_location(required, &experiment->gives);
    for (size_t i = 0; i < experiment->task_count; i++)
        add_location(required, &experiment->tasks[i].gives);
    for (size_t i = 0; i < experiment->treatment_count; i++)
        add_location(required, &experiment->treatments[i].gives);
    return required;
}

/* "eu-central, rack 4" is also "eu-central" and "rack 4". */
static bool location_matches(const char *pattern, const char *location) {
    bool found = *location && (same_text(pattern, location) || !fnmatch(pattern, location, 0));
    for (size_t length; *(location += strspn(location, ", ")); location += length) {
        length = strcspn(location, ",");
        AUTO_FREE char *part = format_text("%.*s", (int)length, location);
        found |= fnmatch(pattern, part, 0) == 0;
    }
    return found;
}

bool location_check(const cJSON *required, const char *location, const char *machine,
                    Error *error) {
    JSON_EACH (any, required) {
        AUTO_BUFFER wanted = {0};
        bool met = false;
        JSON_EACH (pattern, any) {
            const char *text = cJSON_IsString(pattern) ? pattern->valuestring : "";
            met |= location_matches(text, location);
            buffer_printf(&wanted, "%s\"%s\"", wanted.length ? " or " : "", text);
        }
        if (!met && !*location)
            return fail(error,
                        "the experiment requires the location %s, and the policy of %s states none",
                        buffer_text(&wanted), machine);
        if (!met)
            return fail(error, "the experiment requires the location %s, and %s is in \"%s\"",
                        buffer_text(&wanted), machine, location);
    }
    return true;
}

bool plan_check_location_here(const Plan *plan, Error *error) {
    AUTO_JSON *required = plan_locations(plan);
    return location_check(required, plan->site->policy->location, "this machine", error);
}

const char *node_name(void) {
    static char name[HOST_NAME_MAX + 1];
    const char *slurm = getenv("SLURMD_NODENAME");
    if (!*name)
        gethostname(name, sizeof name - 1);
    return slurm && *slurm ? slurm : name;
}
