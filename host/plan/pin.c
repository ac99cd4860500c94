/* Pinning a plan: the layers of every task under every treatment that it uses. */
#include "inputs/base.h"
#include "inputs/fixture.h"
#include "inputs/shared.h"
#include "plan/layering.h"
#include "plan/models.h"

#include <inttypes.h>
#include <sys/utsname.h>

static bool pin_shared(Plan *plan, const Strings *names, Pins *seen, Error *error) {
    for (size_t i = 0; i < names->count; i++) {
        AUTO_FREE char *name = format_text("shared:%s", names->items[i]);
        if (pins_get(seen, name))
            continue;
        AUTO_FREE char *path = site_shared_path(plan->site, names->items[i], error);
        const char *pinned = pins_get(&plan->pins, name);
        Digest digest;
        if (!path || !shared_fingerprint(path, &digest, error))
            return false;
        if (pinned && !same_text(pinned, digest.hex))
            return fail(error, "the shared folder %s has changed since the run began",
                        names->items[i]);
        pins_set(&plan->pins, name, digest.hex);
        pins_set(seen, name, "");
    }
    return true;
}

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
        !pin_shared(plan, &environment.shared, seen, error) ||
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

static void pin_site(Plan *plan, const Layers *base) {
    struct utsname system;
    const char *pinned = pins_get(&plan->pins, "system");
    if (pinned && !same_text(pinned, base->items->name.hex))
        strings_add(&plan->notices, "the server's own software has changed since the run began");
    AUTO_FREE char *policy = format_text("%016" PRIx64, plan->site->policy->digest);
    pins_set(&plan->pins, "system", base->items->name.hex);
    pins_set(&plan->pins, "policy", policy);
    pins_set(&plan->pins, "kernel", uname(&system) == 0 ? system.release : "");
    pins_set(&plan->pins, "location", plan->site->policy->location);
}

bool plan_pin(Plan *plan, Error *error) {
    AUTO(layers_free) Layers base = {0};
    AUTO(pins_free) Pins seen = {0};
    if (!plan_settle_access(plan, error) || !store_open(plan->site, &plan->store, error) ||
        !base_add_system(&plan->store, &base, error) || !pin_agents(plan, error))
        return false;
    pin_site(plan, &base);
    plan->footings = allocate(plan->task_count * plan->experiment.treatment_count, sizeof(Footing));
    for (size_t task = 0; task < plan->task_count; task++) {
        for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
            Footing *footing = (Footing *)plan_footing(plan, task, arm->treatment);
            if (!footing->start.count &&
                !pin_footing(plan, plan->tasks[task], arm->treatment, &base, footing, &seen, error))
                return false;
        }
    }
    Digest digest = plan_digest(plan);
    const char *pinned = pins_get(&plan->pins, "plan");
    if (pinned && !same_text(pinned, digest.hex))
        return fail(error, "the experiment now gives other trials than when the run began; does it "
                           "depend on the time, a variable, or a file that it opens itself?");
    pins_set(&plan->pins, "plan", digest.hex);
    pins_set(&plan->pins, "start", plan_start_digest(plan).hex);
    return store_commit(&plan->store, error);
}
