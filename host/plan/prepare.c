#include "plan/prepare.h"

#include "plan/inputs_version.h"
#include "plan/makers.h"
#include "plan/pin_inputs.h"
#include "plan/pin_rootfs.h"
#include "rootfs/build_pause.h"
#include "rootfs/builder.h"
#include "site/load.h"
#include "store/gc_roots.h"
#include "util/fiber.h"
#include "util/parallel.h"
#include "util/progress.h"

#define MAKERS_MAX 64
/* If the rest is ready this soon after the first task, the run starts with all. */
#define WAIT_FOR_THE_REST 500
/* With this many new layers made, the others are left to be made beside the trials. */
#define MANY_LAYERS 1000
/* Layers that are not committed are lost at Ctrl-C, but each commit waits for the disk. */
#define COMMIT_PAUSE (3 * SECOND)

struct Preparation {
    Plan *plan;
    Layers system;
    Pinning pinning;
    Progress progress;
    size_t first; /* of the starts that are not pinned */
    uint64_t committed_at;
    Child child;
    cJSON *unreported; /* only the child has this list, of starts whose layers may be pending */
};

static void count_as_pinned(Preparation *work) {
    Plan *plan = work->plan;
    progress_add(&work->progress, 1);
    plan->pinned_count++;
    while (work->first < plan->start_count && plan->starts[work->first].layout)
        work->first++;
}

/* The last report comes after all that the child has used, which the run's lock must list. */
static bool commit_and_report(Preparation *work, Error *error) {
    Plan *plan = work->plan;
    if (!store_commit(&plan->store, error))
        return false;
    work->committed_at = clock_real();
    if (work->unreported && work->first == plan->start_count) {
        AUTO_JSON *made = cJSON_CreateObject();
        plan_describe_made(plan, made);
        child_send(&work->child, made);
    }
    while (json_first(work->unreported)) {
        AUTO_JSON *pinned = cJSON_DetachItemFromArray(work->unreported, 0);
        child_send(&work->child, pinned);
    }
    return true;
}

/* A start that must wait for a piece is left as it was. A plan that is only checked goes on after
 * any fault, and leaves it to its caller to tell them. */
static bool try_start(Preparation *work, size_t number, Error *error) {
    Plan *plan = work->plan;
    AUTO_JSON *pinned = cJSON_CreateObject();
    if (!trial_layers_pin(&work->pinning, number, pinned, error)) {
        if (error->code == ERROR_LATER)
            return true;
        bool goes_on = plan->builds_nothing && plan_note_fault(plan, number, error->text);
        if ((!goes_on && error->code != ERROR_BUILD) ||
            !trial_layers_give_up(plan, number, pinned, error))
            return false;
    }
    count_as_pinned(work);
    if (work->unreported) {
        cJSON *news = json_append_object(work->unreported);
        json_set_number(news, "start", (double)number);
        json_set_copy(news, "pins", json_get(pinned, "pins"));
    }
    return clock_real() < work->committed_at + COMMIT_PAUSE || commit_and_report(work, error);
}

static bool collect(Preparation *work, bool waits) {
    AUTO_JSON *made = makers_collect(work->plan, waits);
    if (made && work->unreported)
        child_send(&work->child, made);
    return made;
}

/* Earlier starts go first, as their trials do. So it begins again when a piece is done. */
static bool pin_side_by_side(Preparation *work, Error *error) {
    Plan *plan = work->plan;
    for (size_t next = work->first; work->first < plan->start_count;) {
        if (next == plan->start_count) {
            if (work->unreported && !commit_and_report(work, error))
                return false;
            collect(work, true);
            next = work->first;
        } else if (plan->starts[next].layout || !makers_take_turn(plan->makers, next)) {
            next++;
        } else if (!try_start(work, next, error)) {
            return false;
        } else {
            next = collect(work, false) ? work->first : next + 1;
        }
    }
    return !work->unreported || commit_and_report(work, error);
}

/* A mistake in a late task is better found before the earlier ones are built. It is left for its
 * turn by a check, which names all faults, and by a plan with a run's pins, which may do without
 * the input. One that grows reads its inputs anew. */
static bool survey(Preparation *work, Error *error) {
    Plan *plan = work->plan;
    AUTO_MAP seen = {};
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, plan->start_count - work->first, "finding inputs");
    for (size_t i = work->first; i < plan->start_count; i++) {
        AUTO_JSON *inputs = plan_call(plan, "inputs", cJSON_CreateNumber((double)i), error);
        if (!inputs || !survey_inputs(plan, inputs, &seen, error))
            return plan->builds_nothing || plan->recorded_at ||
                   (plan->recorded_pins && plan->must_build);
        progress_add(&progress, 1);
    }
    return true;
}

/* A build may take all of its memory limit. Beside trials, builds get half of the machine's. */
static uint64_t count_makers(Plan *plan) {
    uint64_t each = smaller(BUILD_MEMORY, site_trial_cap(plan->site, MEMORY));
    each = larger(each, json_count(plan->summary, "build_memory"));
    uint64_t most = plan->jobs ? plan->jobs
                               : smaller(memory_available() / (plan->starts_early ? 2 : 1) / each,
                                         WAITERS_PER_CPU * cpu_count());
    most = smaller(most, smaller(plan->site->job.of[MEMORY] / each, MAKERS_MAX));
    most = larger(smaller(most, site_total_cap(plan->site, TRIALS)), 1);
    plan->build_memory = most * each;
    return most;
}

[[noreturn]] static void work_in_child(Preparation *work, uint64_t most) {
    Plan *plan = work->plan;
    Error error;
    work->unreported = cJSON_CreateArray();
    work->committed_at = 0; /* so the first start is reported at once */
    makers_let_start(plan->makers, most, !plan->jobs);
    bool done = pin_side_by_side(work, &error);
    makers_free(&plan->makers);
    plan_end_child(plan, &work->child, cJSON_CreateObject(), done, &error);
}

/* Pins the other starts as `trialbox check` would, with their images and setups left out. */
static bool check_unbuilt(Preparation *work, Error *error) {
    Plan *plan = work->plan;
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, plan->start_count - work->first, "checking tasks");
    plan->builds_nothing = true;
    for (size_t i = work->first; i < plan->start_count; i++, progress_add(&progress, 1)) {
        AUTO_JSON *pinned = cJSON_CreateObject();
        if (!plan->starts[i].layout && !trial_layers_pin(&work->pinning, i, pinned, error) &&
            error->code != ERROR_LATER && error->code != ERROR_BUILD)
            return false;
    }
    return true;
}

/* What that makes is not the run's, and must stay out of its lock. So a child does it. */
static bool check_in_child(Preparation *work, Error *error) {
    AUTO(child_end) Child child = {};
    if (!plan_fork(work->plan, &child, error))
        return false;
    if (!child.pid)
        plan_end_child(work->plan, &child, cJSON_CreateObject(), check_unbuilt(work, error), error);
    AUTO_JSON *news = child_await(&child, NEVER, &(bool){});
    return news ? !json_get_error(news, error)
                : fail(error, "the process that checks the tasks has ended");
}

/* Faults are noted in the order of the tasks, whichever was found first. */
static bool finish(Plan *plan, Error *error) {
    plan_stop_preparing(plan);
    if (plan->builds_nothing)
        return true;
    for (size_t i = 0; i < plan->start_count; i++)
        if (plan->starts[i].failure)
            plan_note_fault(plan, i, plan->starts[i].failure);
    return plan_tell_faults(plan, false, error);
}

bool plan_prepare_more(Plan *plan, uint64_t deadline, Error *error) {
    Preparation *work = plan->preparation;
    bool ended = false;
    fiber_poll(&(struct pollfd){work->child.news, POLLIN, 0}, 1, deadline);
    while (work->first < plan->start_count && !fiber_cancelled()) {
        AUTO_JSON *news = child_receive(&work->child, &ended);
        if (!news)
            return !ended || fail(error, "the process that prepares the tasks has ended");
        if (json_get_error(news, error))
            return false;
        plan_adopt(plan, news);
        if (json_get(news, "start") && !try_start(work, json_count(news, "start"), error))
            return false;
        fiber_wait(0); /* trials go on meanwhile */
    }
    return fiber_cancelled() || finish(plan, error);
}

static bool await_first_task(Plan *plan, Error *error) {
    uint64_t deadline = NEVER;
    while (plan->preparation && clock_now() < deadline) {
        AUTO_JSON *whole =
            deadline == NEVER ? plan_call(plan, "has_whole_task", nullptr, error) : nullptr;
        if (cJSON_IsTrue(whole))
            deadline = clock_now() + WAIT_FOR_THE_REST;
        if (!plan_prepare_more(plan, deadline, error))
            return false;
    }
    return true;
}

static bool pin_starts(Preparation *work, Error *error) {
    Plan *plan = work->plan;
    /* Up to the first start that lacks a piece, which for most runs is none. All that lack none
     * are pinned before money is spent, to be proved, and in a reopened plan, to be compared. */
    bool looks_ahead = plan->starts_early && (plan->may_spend || plan->recorded_pins);
    if (plan->start_count > 1)
        plan->makers = makers_new(plan->start_count);
    for (size_t i = 0; i < plan->start_count && (i == work->first || looks_ahead); i++) {
        if (plan->starts_early && plan->makers && plan->store.staging_count >= MANY_LAYERS)
            break;
        if ((!plan->makers || makers_take_turn(plan->makers, i)) && !try_start(work, i, error))
            return false;
    }
    if (work->first == plan->start_count)
        return finish(plan, error);
    if (!survey(work, error) || (looks_ahead && plan->may_spend && !check_in_child(work, error)))
        return false;
    uint64_t most = count_makers(plan);
    if (!plan->starts_early) {
        makers_let_start(plan->makers, most, !plan->jobs);
        return pin_side_by_side(work, error) && finish(plan, error);
    }
    builds_share_pause();
    if (!plan_fork(plan, &work->child, error))
        return false;
    if (!work->child.pid)
        work_in_child(work, most);
    makers_free(&plan->makers);
    return await_first_task(plan, error);
}

bool plan_prepare(Plan *plan, const Layers *system, Error *error) {
    const char *version =
        plan->recorded_pins ? json_text(plan->recorded_pins, INPUTS_PIN, nullptr) : INPUTS_VERSION;
    if (version)
        map_set(&plan->pins, INPUTS_PIN,
                same_text(version, INPUTS_VERSION_WITHOUT_TAGS) ? version : INPUTS_VERSION);
    plan->starts_early &= !map_get(&plan->pins, "plan");
    Preparation *work = plan->preparation = allocate(1, sizeof *work);
    *work = (Preparation){.plan = plan,
                          .pinning = {.plan = plan, .system = &work->system},
                          .committed_at = clock_real()};
    layers_add_all(&work->system, system);
    progress_start(&work->progress, PROGRESS_ITEMS, json_count(plan->summary, "starts"),
                   "preparing tasks");
    bool done = trial_layers_begin(&work->pinning, error);
    JSON_EACH (base, json_get(plan->summary, "images"))
        done = done && survey_image(plan, base, error);
    if (!done || !pin_starts(work, error)) {
        plan_stop_preparing(plan);
        return false;
    }
    if (!plan->builds_nothing)
        inputs_wait_until_past();
    return true;
}

bool plan_is_partial(const Plan *plan) {
    return plan->starts_early && !map_get(&plan->pins, "plan");
}

void plan_stop_preparing(Plan *plan) {
    AUTO_FREE Preparation *work = plan->preparation;
    plan->preparation = nullptr;
    makers_free(&plan->makers);
    if (!work)
        return;
    child_end(&work->child);
    plan->build_memory = 0;
    progress_end(&work->progress);
    pinning_free(&work->pinning);
    layers_free(&work->system);
}
