/* A plan as text, for `check`. */
#include "plan/models.h"

#include <inttypes.h>

#define TASKS_SHOWN 20

static void add_limits(Buffer *line, const Environment *environment) {
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++) {
        uint64_t limit = environment->limits.of[resource];
        if (limit)
            buffer_printf(line, ", %s %s", resource_names[resource],
                          amount_format(resource, limit).text);
    }
}

static void add_provision(Buffer *line, const Environment *environment) {
    const Provision *given = &environment->given;
    const char *const named[][2] = {{"image", given->base ? given->base->source.what : NULL},
                                    {"conda environment", environment->conda},
                                    {"venv", environment->venv},
                                    {"as", environment->user}};
    for (size_t i = 0; i < LENGTH(named); i++)
        if (named[i][1])
            buffer_printf(line, ", %s %s", named[i][0], named[i][1]);
    if (given->base && !given->base->source.what)
        buffer_add_text(line, ", the system base");
    if (given->setup)
        buffer_add_text(line, given->setup->command_count ? ", a setup" : ", no setup");
    for (size_t i = 0; i < given->service_count; i++)
        buffer_printf(line, ", service %s", given->services[i].id);
}

static void add_contribution(Buffer *line, const Contribution *gives) {
    add_provision(line, &gives->environment);
    access_describe(line, gives->environment.network, gives->environment.secrets);
    const Inputs *lists[] = {&gives->repos, &gives->fixtures};
    for (size_t list = 0; list < LENGTH(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            const Input *input = &lists[list]->items[i];
            AUTO_FREE char *url = list ? NULL : url_without_secret(input->repo.url);
            buffer_printf(line, ", %s %s%s%s", url ? "repo" : "fixture",
                          url           ? url
                          : input->path ? input->path
                                        : input->at,
                          input->repo.ref ? " at " : "", input->repo.ref ? input->repo.ref : "");
        }
    }
    const Environment *environment = &gives->environment;
    for (size_t i = 0; i < environment->variables.count; i++)
        buffer_printf(line, ", variable %.*s", (int)strcspn(environment->variables.items[i], "="),
                      environment->variables.items[i]);
    for (size_t i = 0; i < environment->path.count; i++)
        buffer_printf(line, ", tools in %s", environment->path.items[i]);
    for (size_t i = 0; i < environment->shared.count; i++)
        buffer_printf(line, ", shared folder %s", environment->shared.items[i]);
    if (environment->root)
        buffer_add_text(line, environment->root == YES ? ", as root" : ", not as root");
    add_limits(line, environment);
}

/* `details` is a list in which each item starts with a comma and a space. */
static void print_item(FILE *out, const char *name, const Buffer *details) {
    AUTO_BUFFER line = {0};
    text_escape_line(&line, name, 200);
    if (details->length) {
        buffer_add_text(&line, ":");
        text_escape_line(&line, details->data + 1, 400);
    }
    fprintf(out, "  %s\n", line.data);
}

static void print_arm(const Plan *plan, const Arm *arm, FILE *out) {
    const Arm *baseline = plan->arms;
    AUTO_FREE char *name = format_text("%s%s%s · %s", arm->agent->id, arm->model ? " · " : "",
                                       arm->model ? arm->model : "", arm->treatment->id);
    AUTO_BUFFER details = {0};
    if (arm == baseline && plan->arm_count > 1)
        buffer_add_text(&details, ", the baseline");
    if (arm->agent != baseline->agent)
        buffer_add_text(&details, ", another agent");
    if (arm->model && (!baseline->model || !same_text(arm->model, baseline->model)))
        buffer_add_text(&details, ", another model");
    if (arm->treatment != baseline->treatment || arm == baseline) {
        size_t length = details.length;
        if (arm->treatment->prompt.length)
            buffer_printf(&details, ", %zu more bytes of prompt", arm->treatment->prompt.length);
        add_contribution(&details, &arm->treatment->gives);
        if (arm != baseline && details.length == length)
            buffer_add_text(&details, ", a treatment that adds no prompt, file or variable");
    }
    print_item(out, name, &details);
}

void plan_print(const Plan *plan, FILE *out) {
    text_print(out,
               "%s: %" PRIu64 " trial%s (tasks %zu × arms %zu × repeats %" PRIu64 ")\n\nTasks\n",
               plan->experiment.name, plan_total(plan), plan_total(plan) == 1 ? "" : "s",
               plan->task_count, plan->arm_count, plan->repeats);
    for (size_t i = 0; i < plan->task_count && i < TASKS_SHOWN; i++) {
        AUTO_BUFFER details = {0};
        add_contribution(&details, &plan->experiment.gives);
        add_contribution(&details, &plan->tasks[i]->gives);
        if (!plan_verifier(plan, plan->tasks[i]))
            buffer_add_text(&details, ", no verifier");
        print_item(out, plan->tasks[i]->id, &details);
    }
    if (plan->task_count > TASKS_SHOWN)
        fprintf(out, "  and %zu more\n", plan->task_count - TASKS_SHOWN);
    fputs("Arms\n", out);
    for (size_t i = 0; i < plan->arm_count; i++)
        print_arm(plan, &plan->arms[i], out);
    AUTO_ENVIRONMENT environment = plan_environment(plan, NULL, NULL);
    AUTO_BUFFER limits = {0};
    add_limits(&limits, &environment);
    fprintf(out, "Limits\n %s\n", buffer_text(&limits) + 1);
    plan_print_budgets(plan, out);
    outlook_print(plan, out);
}
