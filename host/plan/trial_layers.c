/* The layers of every task under every treatment that it uses. */
#include "plan/trial_layers.h"

#include "plan/pin_inputs.h"
#include "plan/pin_rootfs.h"
#include "rootfs/inputs/fixture.h"
#include "rootfs/inputs/system_base.h"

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
                       const TrialLayers *footing, Error *error) {
    const Verifier *verifier = plan_verifier(plan, task);
    if (environment->service_count > SERVICES_MAX)
        return fail(error, "it has more than %d services", SERVICES_MAX);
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

/* `treatment` is NULL for the setups of the experiment and the task. They see nothing of the
 * treatment but its repos, so that arms share their outcome. */
static bool add_setups(Plan *plan, const Task *task, const Treatment *treatment,
                       const Setup *const *setups, size_t count, Rootfs *rootfs, Error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!setups[i])
            continue;
        AUTO_ENVIRONMENT environment = plan_environment(plan, task, treatment);
        if (!grounding_add_setup(plan, &environment, setups[i], rootfs, error))
            return false;
    }
    return true;
}

static bool add_inputs(Plan *plan, const Inputs *inputs, Rootfs *rootfs, Error *error) {
    return !inputs->count ||
           (layering_add(&(Layering){plan, rootfs, rootfs->cwd, "", &rootfs->layers}, inputs,
                         error) &&
            (rootfs_preserve_modes(rootfs, error) ||
             fail_at(&plan->script, &inputs->items->place, error)));
}

static bool lay_start(Plan *plan, const Task *task, const Treatment *treatment, Rootfs *rootfs,
                      Error *error) {
    const Contribution *const parts[] = {&plan->experiment.gives, &task->gives, &treatment->gives};
    const Setup *setups[LENGTH(parts)] = {0};
    if (!check_repo_places(plan, parts, error))
        return false;
    for (size_t i = 0; i < LENGTH(parts); i++) {
        setups[i] = parts[i]->environment.given.setup;
        if (setups[i] && !setups[i]->command_count)
            memset(setups, 0, sizeof setups);
        if (!add_inputs(plan, &parts[i]->repos, rootfs, error))
            return false;
    }
    return add_inputs(plan, &parts[0]->fixtures, rootfs, error) &&
           add_inputs(plan, &parts[1]->fixtures, rootfs, error) &&
           add_setups(plan, task, NULL, setups, 2, rootfs, error) &&
           add_inputs(plan, &parts[2]->fixtures, rootfs, error) &&
           add_setups(plan, task, treatment, setups + 2, 1, rootfs, error);
}

static bool pin_footing(Plan *plan, const Task *task, const Treatment *treatment,
                        const Layers *base, TrialLayers *footing, StringMap *seen, Error *error) {
    AUTO_ENVIRONMENT environment = plan_environment(plan, task, treatment);
    AUTO_ROOTFS rootfs = {0};
    const Verifier *verifier = plan_verifier(plan, task);
    if (!grounding_start(plan, &environment, base, &task->place, &rootfs, error) ||
        !plan_pin_shared(plan, &environment.shared, seen, error) ||
        !lay_start(plan, task, treatment, &rootfs, error))
        return false;
    if (!(footing->setting =
              setting_settle(&plan->settings, &rootfs, &environment, verifier, error)))
        return fail_at(&plan->script, &task->place, error);
    layers_add_all(&footing->start, &rootfs.layers);
    if (footing->setting->copies_verifier && !rootfs.root &&
        !base_add_verify_link(&plan->store, &footing->start, error))
        return false;
    Layering hidden = {plan, &rootfs, VERIFY_PATH, "verify-", &footing->verifier};
    Layering solution = {plan, &rootfs, "/solution", "solution-", &footing->solution};
    return (!verifier || layering_add(&hidden, &verifier->files, error)) &&
           layering_add(&solution, &task->solution.files, error) &&
           (check_task(plan, task, &environment, footing, error) ||
            fail_at(&plan->script, &task->place, error));
}

/* An agent's files are the same for every task, so they lie outside any workspace. */
static bool pin_agents(Plan *plan, Error *error) {
    AUTO_ROOTFS nowhere = {.workdir = copy_text("/dev/null")};
    plan->agent_layers = allocate(plan->experiment.agent_count, sizeof(Layers));
    for (size_t i = 0; i < plan->arm_count; i++) {
        const Agent *agent = plan->arms[i].agent;
        Layering layering = {plan, &nowhere, AGENT_PATH, "agent-",
                             &plan->agent_layers[agent - plan->experiment.agents]};
        if (!layering_add(&layering, &agent->files, error))
            return false;
    }
    return true;
}

static bool survey_images(Plan *plan, Error *error) {
    for (size_t i = 0; i < plan->task_count * plan->arm_count; i++) {
        const Base *base = plan->arms[i % plan->arm_count].treatment->gives.environment.given.base;
        base = base ? base : plan->tasks[i / plan->arm_count]->gives.environment.given.base;
        if (!grounding_survey(plan, base ? base : plan->experiment.gives.environment.given.base,
                              error))
            return false;
    }
    return true;
}

bool footings_make(Plan *plan, const Layers *base, Error *error) {
    AUTO(map_free) StringMap seen = {0};
    if (!pin_agents(plan, error) || !survey_images(plan, error))
        return false;
    plan->footings =
        allocate(plan->task_count * plan->experiment.treatment_count, sizeof(TrialLayers));
    for (size_t task = 0; task < plan->task_count; task++) {
        for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
            TrialLayers *footing = (TrialLayers *)plan_footing(plan, task, arm->treatment);
            if (!footing->setting &&
                !pin_footing(plan, plan->tasks[task], arm->treatment, base, footing, &seen, error))
                return false;
        }
    }
    return true;
}

void footing_free(TrialLayers *footing) {
    layers_free(&footing->start);
    layers_free(&footing->verifier);
    layers_free(&footing->solution);
}
