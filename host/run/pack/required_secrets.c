/* What an experiment reads from its caller's variables and files. */
#include "run/pack/pack.h"
#include "run/pack/secrets.h"

static void add_secrets(Demands *demands, const cJSON *secrets) {
    JSON_EACH (secret, secrets)
        if (secret->child)
            *APPEND(demands->items, demands->count) =
                (Demand){json_text(secret, "env", NULL), json_text(secret, "file", NULL),
                         secret->string, NULL};
}

Demands plan_demands(const Plan *plan) {
    const Experiment *experiment = &plan->experiment;
    Demands demands = {0};
    add_secrets(&demands, experiment->gives.environment.secrets);
    add_secrets(&demands, experiment->verifier.secrets);
    for (const Task *task = experiment->tasks; task < experiment->tasks + experiment->task_count;
         task++) {
        add_secrets(&demands, task->gives.environment.secrets);
        add_secrets(&demands, task->verifier.secrets);
    }
    for (size_t i = 0; i < experiment->treatment_count; i++)
        add_secrets(&demands, experiment->treatments[i].gives.environment.secrets);
    JSON_EACH (provider, experiment->providers) {
        Demand key = {json_text(provider, "key_env", NULL), json_text(provider, "key_file", NULL),
                      NULL, provider};
        if (key.variable || key.file)
            *APPEND(demands.items, demands.count) = key;
    }
    return demands;
}

/* A built-in provider that the experiment only names is not among them: its key goes where it
 * always does. */
bool pack_check_demands(const Plan *plan, const Strings *passed, Error *error) {
    Demands demands = plan_demands(plan);
    AUTO_STRINGS lines = {0};
    AUTO_BUFFER list = {0};
    for (size_t i = 0; i < demands.count && list.length < sizeof error->text; i++) {
        const Demand *demand = &demands.items[i];
        const char *source = demand->variable ? demand->variable : demand->file;
        if (strings_contain(passed, source) ||
            (demand->variable ? !getenv(source) : access(source, F_OK) < 0))
            continue;
        AUTO_FREE char *line =
            format_text("\n  your %s %s, %s %s", demand->variable ? "variable" : "file", source,
                        demand->secret ? "for its trials to see as" : "as the key that is sent to",
                        demand->secret ? demand->secret : json_text(demand->provider, "url", ""));
        if (!strings_contain(&lines, line))
            buffer_add_text(&list, line);
        strings_add(&lines, line);
    }
    free(demands.items);
    return !list.length ||
           fail(error, "the pack asks for these; agree to each with --pass NAME:%s", list.data);
}
