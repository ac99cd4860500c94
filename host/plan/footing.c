/* The layers of every task under every treatment that it uses. */
#include "plan/footing.h"

#include "inputs/base.h"
#include "inputs/fixture.h"
#include "plan/layering.h"

/* Two repos in one folder would mix their histories. */
static bool check_repo_places(const Plan *plan, const Contribution *const parts[3], Error *error) {
    AUTO_STRINGS taken = {0};
    for (size_t part = 0; part < 3; part++) {
        for (size_t i = 0; i < parts[part]->repos.count; i++) {
            const Input *input = &parts[part]->repos.items[i];
            const char *at = input->at ? input->at : "";
            if (strings_contain(&taken, at)) {
                error_set(error, "another repo is at \"%s\" already; give this one its own `at`",
                          *at ? at : ".");
                return fail_at(&plan->script, &input->place, error);
            }
            strings_add(&taken, at);
        }
    }
    return true;
}

static bool check_task(const Plan *plan, const Task *task, const Environment *environment,
                       const Footing *footing, Error *error) {
    const Verifier *verifier = plan_verifier(plan, task);
    if (verifier && verifier->same_sandbox) {
        uint64_t time = plan_verify_time(plan, verifier, environment);
        if (!site_check_limit(plan->site, TIME,
                              environment->limits.of[TIME] + (time ? time : SECOND), error))
            return fail_within(error, "the agent's and the verifier's time in one sandbox");
    }
    size_t most = footing->verifier.count > footing->solution.count ? footing->verifier.count
                                                                    : footing->solution.count;
    for (size_t i = 0; i < plan->arm_count; i++) {
        const Agent *agent = plan->arms[i].agent;
        if (agent->solves && !action_is_set(&task->solution.run))
            return fail(error, "it has no `solution` for the agent \"%s\" to run", agent->id);
        if (footing->start.count + most +
                plan->agent_layers[agent - plan->experiment.agents].count >
            LAYERS_MAX)
            return fail(error,
                        "its repos, folders and archives are more than a sandbox's %d layers; "
                        "put some into one folder",
                        LAYERS_MAX);
    }
    return environment->shared.count <= SHARED_MAX ||
           fail(error, "it has more than %d shared folders", SHARED_MAX);
}

static bool pin_footing(Plan *plan, const Task *task, const Treatment *treatment,
                        const Layers *base, Footing *footing, Pins *seen, Error *error) {
    AUTO_ENVIRONMENT environment = plan_environment(plan, task, treatment);
    const char *workdir = environment.workdir;
    const Verifier *verifier = plan_verifier(plan, task);
    const Contribution *const parts[] = {&plan->experiment.gives, &task->gives, &treatment->gives};
    layers_add_all(&footing->start, base);
    if (!base_add_folders(&plan->store, workdir, &environment.shared, &footing->start, error) ||
        !plan_pin_shared(plan, &environment.shared, seen, error) ||
        !check_repo_places(plan, parts, error))
        return false;
    if (verifier && verifier->same_sandbox && environment.root != YES &&
        !base_add_verify_link(&plan->store, &footing->start, error))
        return false;
    Layering start = {plan, workdir, workdir, "", &footing->start};
    for (size_t i = 0; i < 2 * LENGTH(parts); i++)
        if (!layering_add(
                &start, i < LENGTH(parts) ? &parts[i]->repos : &parts[i - LENGTH(parts)]->fixtures,
                error))
            return false;
    Layering hidden = {plan, workdir, VERIFY_PATH, "verify-", &footing->verifier};
    Layering solution = {plan, workdir, "/solution", "solution-", &footing->solution};
    return (!verifier || layering_add(&hidden, &verifier->files, error)) &&
           layering_add(&solution, &task->solution.files, error) &&
           (check_task(plan, task, &environment, footing, error) ||
            fail_at(&plan->script, &task->place, error));
}

/* An agent's files are the same for every task, so they lie outside any workspace. */
static bool pin_agents(Plan *plan, Error *error) {
    plan->agent_layers = allocate(plan->experiment.agent_count, sizeof(Layers));
    for (size_t i = 0; i < plan->arm_count; i++) {
        const Agent *agent = plan->arms[i].agent;
        Layering layering = {plan, "/dev/null", AGENT_PATH, "agent-",
                             &plan->agent_layers[agent - plan->experiment.agents]};
        if (!layering_add(&layering, &agent->files, error))
            return false;
    }
    return true;
}

bool footings_make(Plan *plan, const Layers *base, Error *error) {
    AUTO(pins_free) Pins seen = {0};
    if (!pin_agents(plan, error))
        return false;
    plan->footings = allocate(plan->task_count * plan->experiment.treatment_count, sizeof(Footing));
    for (size_t task = 0; task < plan->task_count; task++) {
        for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
            Footing *footing = (Footing *)plan_footing(plan, task, arm->treatment);
            if (!footing->start.count &&
                !pin_footing(plan, plan->tasks[task], arm->treatment, base, footing, &seen, error))
                return false;
        }
    }
    return true;
}

void footing_free(Footing *footing) {
    layers_free(&footing->start);
    layers_free(&footing->verifier);
    layers_free(&footing->solution);
}
