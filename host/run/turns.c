#include "run/task_command.h"

static size_t count_turns(const Trial *trial) {
    return (size_t)cJSON_GetArraySize(trial->turns.list);
}

static const TrialLayers *layers_of(const Trial *trial, const cJSON *turn) {
    return &trial->run->plan->starts[json_count(turn, "start")];
}

const Layers *turns_fixtures(const Trial *trial, size_t index) {
    return &layers_of(trial, cJSON_GetArrayItem(trial->turns.list, (int)index))->turn;
}

void turns_begin(Trial *trial) {
    Turns *turns = &trial->turns;
    if (!(turns->list = json_get(trial->spec, "turns")))
        return;
    turns->last = count_turns(trial);
    turns->first_start = json_count(trial->spec, "start");
    turns->network = cJSON_Duplicate(json_get(trial->environment, "network"), true);
    turns->work = allocate(turns->last, sizeof *turns->work);
}

static void work_free(TurnWork *work) {
    changes_discard(&work->changes);
    changes_discard(&work->outside);
    changes_discard(&work->inputs);
    free(work->inputs_failure);
    buffer_free(&work->answer);
    *work = (TurnWork){};
}

void turns_end(Trial *trial) {
    for (size_t i = 0; i < count_turns(trial); i++)
        work_free(&trial->turns.work[i]);
    free(trial->turns.work);
    json_free(&trial->turns.network);
    json_free(&trial->turns.user_spending);
}

static void replace_member(cJSON *object, const char *key, const cJSON *value) {
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    json_set_copy(object, key, value);
}

/* The task's prompt becomes all that its turns have asked for so far. */
void turns_enter(Trial *trial, size_t number) {
    Turns *turns = &trial->turns;
    AUTO_BUFFER asked = {};
    if (!turns->list)
        return;
    turns->number = number;
    turns->present = nullptr;
    for (size_t i = 0; i < larger(number, 1); i++) {
        const cJSON *turn = cJSON_GetArrayItem(turns->list, (int)i);
        buffer_add_text(&asked, i ? "\n\n" : "");
        json_add_bytes(&asked, json_text(turn, "prompt", ""));
        turns->present = number ? turn : nullptr;
    }
    uint64_t start = number ? json_count(turns->present, "start") : turns->first_start;
    json_set(trial->spec, "prompt", json_new_text(buffer_text(&asked), asked.length));
    json_set_number(trial->spec, "start", (double)start);
    replace_member(trial->spec, "solution", json_get(turns->present, "solution"));
    replace_member(trial->environment, "network", turns->network);
    trial_set_prompt(trial);
    trial->verifier = json_get(number ? turns->present : trial->spec, "verify");
    trial->same_sandbox = same_text(json_text(trial->verifier, "sandbox", ""), "same");
    trial->layers = &trial->run->plan->starts[start];
    trial->layout = trial->layers->layout;
    trial->limits = limits_of(json_get(trial->environment, "limits"));
    if (number)
        trial->limits.of[TIME] = json_count(turns->present, "time");
}

static bool has_roots_files(const Layers *layers) {
    for (size_t i = 0; i < layers->count; i++)
        if (layers->items[i].kind == LAYER_BASE)
            return true;
    return false;
}

bool turns_check(const Trial *trial, Error *error) {
    bool needs_root = false; /* as does a fresh verifier, which gets the fixtures so far */
    JSON_EACH (turn, trial->turns.list) {
        const TrialLayers *layers = layers_of(trial, turn);
        const cJSON *verifier = json_get(turn, "verify");
        const char *id = json_text(turn, "id", "");
        if (layers->failure)
            return fail(error, "%s", layers->failure);
        needs_root |= has_roots_files(&layers->turn);
        if ((!trial->layout->root && (needs_root || has_roots_files(&layers->solution))) ||
            (needs_root && verifier && !layers->own_verifier && !layers->layout->root))
            return fail(error,
                        "the turn %s has files outside the workspace, the home and /tmp, "
                        "which needs `root = true` in the environment",
                        id);
        if (layers->layout->root != trial->layout->root &&
            (json_get(verifier, "collect") ||
             same_text(json_text(verifier, "sandbox", ""), "same")))
            return fail(error,
                        "the verifier of the turn %s and another differ in whether they "
                        "need the sandbox's root; give the environment `root = true`",
                        id);
    }
    return true;
}

static bool run_setup(Trial *trial, const cJSON *turn, Error *error) {
    AUTO_STRINGS variables = {};
    if (!json_get(turn, "setup"))
        return true;
    trial_add_variables(trial, USER_AGENT, &variables);
    network_add_shared_variables(trial, &variables);
    SandboxCommand command = {.variables = &variables, .folder = trial->layout->cwd};
    return task_command_run(trial, trial->sandbox, json_get(turn, "setup"), command, "its setup",
                            error);
}

static bool prepare(Trial *trial, const cJSON *turn, const Copying *copying, Error *error) {
    trial_set_user(trial, USER_AGENT);
    if (!copy_in_files(trial, &layers_of(trial, turn)->turn, copying, error))
        return false;
    trial->turns.furnished += trial->phase == PHASE_AGENT;
    return run_setup(trial, turn, error);
}

bool turns_furnish(Trial *trial, size_t number, bool with_setups, Error *error) {
    for (size_t i = 0; i < number; i++) {
        turns_enter(trial, i + 1);
        if (!copy_in_files(trial, turns_fixtures(trial, i), &(Copying){}, error) ||
            (with_setups && !run_setup(trial, trial->turns.present, error)) ||
            (json_flag(trial->agent, "solves") &&
             !copy_in_files(trial, &trial->layers->solution, &(Copying){}, error)))
            return fail_within(error, "turn %s", json_text(trial->turns.present, "id", ""));
    }
    return true;
}

/* A setup may well fail where no agent has done the earlier turns. */
void turns_prepare_untouched(Trial *trial) {
    AUTO_COPYING copying = {};
    if (!trial->turns.number || json_get(trial->verifier, "environment"))
        return;
    copy_in_list_hidden(trial, &copying.left_out, IGNORED);
    for (size_t i = 0; i < trial->turns.number; i++)
        prepare(trial, cJSON_GetArrayItem(trial->turns.list, (int)i), &copying, IGNORED);
}

static cJSON *result_of(const Trial *trial) {
    return cJSON_GetArrayItem(json_get(trial->row, "turns"), (int)trial->turns.number - 1);
}

/* What an agent did in earlier turns can cause any failure here, so that only ends its turns. */
static void give_up(Trial *trial, Error *error) {
    error_add_context(error, "turn %s", json_text(trial->turns.present, "id", ""));
    if (trial_check_machine(trial, error) && (!trial->has_acted || trial->control))
        trial_fail(trial, error);
    row_add_friction(trial, error->text);
    json_set_text(result_of(trial), "reason", error->text);
}

#define EXCHANGE(a, b)                                                                             \
    do {                                                                                           \
        auto held = a;                                                                             \
        a = b;                                                                                     \
        b = held;                                                                                  \
    } while (false)

/* Between the trial and the present turn. */
static void exchange_work(Trial *trial) {
    TurnWork *work = &trial->turns.work[trial->turns.number - 1];
    uint64_t store_size = larger(trial->changes.store_size, work->changes.store_size);
    EXCHANGE(trial->changes, work->changes);
    EXCHANGE(trial->outside, work->outside);
    EXCHANGE(trial->inputs, work->inputs);
    EXCHANGE(trial->inputs_failure, work->inputs_failure);
    EXCHANGE(trial->answer, work->answer);
    trial->changes.store_size = work->changes.store_size = store_size;
}

static bool begin_verifying(Trial *trial, Error *error) {
    AUTO_FREE char *heading =
        format_text("[trialbox: turn %s]\n", json_text(trial->turns.present, "id", ""));
    if (!json_get(result_of(trial), "status"))
        files_add_output(trial, FILE_VERIFIER, heading, strlen(heading));
    json_set_text(result_of(trial), "status", STATUS_NAMES[STATUS_UNGRADED]);
    trial->phase = PHASE_VERIFIER;
    trial->asked = trial->judge_failed = false;
    return conversation_finish(trial, error);
}

/* Whether the next turn may follow. */
static bool verify_in_place(Trial *trial) {
    Error error;
    if (!begin_verifying(trial, &error))
        return false;
    AUTO_JSON *goes_on = trial_call(trial, "turns.grades.verify_in_place",
                                    cJSON_Duplicate(trial->turns.present, true), &error);
    return goes_on ? cJSON_IsTrue(goes_on) : trial_fail(trial, &error);
}

/* Keeps the work that the trial has collected as the present turn's. */
static bool keep_work(Trial *trial) {
    bool is_lost = trial->same_sandbox && sandbox_is_lost(trial->sandbox);
    bool goes_on = !is_lost && (!trial->same_sandbox || verify_in_place(trial));
    if (is_lost)
        json_set_text(result_of(trial), "reason",
                      "the agent left its sandbox unfit for the verifier");
    trial->turns.work[trial->turns.number - 1].is_kept = !is_lost;
    exchange_work(trial);
    return goes_on;
}

/* Takes from the sandbox all that a verifier in it has brought, and the verifier's hosts. */
static bool clean_up(Trial *trial, Error *error) {
    bool had_own_hosts =
        !cJSON_Compare(json_get(trial->environment, "network"), trial->turns.network, true) &&
        json_get(trial->verifier, "network");
    if (!verify_take_back(trial, error))
        return false;
    if (!had_own_hosts)
        return true;
    replace_member(trial->environment, "network", trial->turns.network);
    network_disconnect(trial);
    return network_reconnect(trial, error) || trial_fail(trial, error);
}

/* Whether the next turn may follow. If the changes can't be had, this turn becomes the last. */
static bool leave_turn(Trial *trial) {
    Error error;
    uint64_t store_size = trial->changes.store_size;
    if (!trial->verifier)
        return true;
    collect_for_verifier(trial);
    if (trial->failed || !changes_collect(trial, &error)) {
        exchange_work(trial);
        EXCHANGE(trial->answer, trial->turns.work[trial->turns.number - 1].answer);
        work_free(&trial->turns.work[trial->turns.number - 1]);
        trial->changes.store_size = store_size;
        return false;
    }
    bool timed_out = trial->timed_out, goes_on = keep_work(trial);
    const Buffer *answer = &trial->turns.work[trial->turns.number - 1].answer;
    buffer_add(&trial->answer, answer->data, answer->length);
    if (trial->same_sandbox && !trial->failed && !clean_up(trial, &error)) {
        give_up(trial, &error);
        goes_on = false;
    }
    trial->phase = trial->failed ? trial->phase : PHASE_AGENT;
    trial->line->state = "running";
    trial->timed_out = timed_out;
    trial->verifier = nullptr; /* so that nothing more is collected for it */
    return goes_on && !trial->failed;
}

static bool take_turn(Trial *trial, Error *error) {
    const cJSON *turn = trial->turns.present;
    cJSON *result = result_of(trial);
    uint64_t spent = trial->turns.spent;
    Usage usage = {};
    bool acted =
        conversation_hold(trial, json_text(turn, "prompt", ""),
                          trial->turns.number == 1 || json_flag(turn, "new_conversation"), error);
    sandbox_measure(trial->sandbox, &usage, IGNORED);
    json_set_text(result, "ended", agent_how_it_ended(trial, &usage));
    json_set_copy(result, "exit_code", json_get(trial->row, "exit_code"));
    json_set_number(result, "seconds", (double)(trial->turns.spent - spent) / SECOND);
    if (trial->timed_out)
        row_note_limit(trial, "time");
    /* At these limits, what still runs would keep anything else from starting. */
    return acted && (!(usage.refused_forks || usage.oom_kills) ||
                     sandbox_end_processes(trial->sandbox, error));
}

bool turns_take(Trial *trial, Error *error) {
    Turns *turns = &trial->turns;
    bool acted = true;
    for (size_t number = 1;; number++) {
        turns_enter(trial, number);
        json_set_copy(json_append_object(json_list_at(trial->row, "turns")), "id",
                      json_get(turns->present, "id"));
        log_step("%s: beginning the turn %s", trial->id, json_text(turns->present, "id", ""));
        if (!prepare(trial, turns->present, &(Copying){}, error) ||
            (json_flag(trial->agent, "solves") &&
             !copy_in_files(trial, &trial->layers->solution, &(Copying){}, error))) {
            give_up(trial, error);
            trial->verifier = nullptr;
            return !sandbox_is_lost(trial->sandbox);
        }
        acted = take_turn(trial, error);
        if (!acted || number == turns->last || trial->failed || trial->stopped ||
            trial->abandoned || fiber_cancelled())
            return acted;
        turns->goes_on = true;
        bool goes_on = trial->control || leave_turn(trial);
        turns->goes_on = false;
        if (!goes_on || trial->abandoned)
            return true;
    }
}

/* Whether later turns count, or nullptr. */
static cJSON *grade_turn(Trial *trial, Error *error) {
    exchange_work(trial);
    if (!begin_verifying(trial, error) || !grade_find(trial, error))
        return nullptr;
    exchange_work(trial);
    work_free(&trial->turns.work[trial->turns.number - 1]);
    cJSON *given = cJSON_CreateObject();
    json_set_copy(given, "turn", trial->turns.present);
    json_set(given, "grade", trial->grade);
    trial->grade = nullptr;
    return trial_call(trial, "turns.grades.keep", given, error);
}

bool turns_grade(Trial *trial, Error *error) {
    if (trial->turns.number && trial->verifier)
        keep_work(trial);
    trial_close_sandbox(trial);
    if (trial->failed)
        return false;
    for (size_t number = 1; number <= count_turns(trial); number++) {
        if (!trial->turns.work[number - 1].is_kept)
            continue;
        turns_enter(trial, number);
        AUTO_JSON *goes_on = grade_turn(trial, error);
        if (!goes_on)
            return fail_within(error, "turn %s", json_text(trial->turns.present, "id", ""));
        if (cJSON_IsFalse(goes_on))
            break;
    }
    cJSON *all = cJSON_CreateObject();
    json_set_copy(all, "turns", trial->turns.list);
    json_set_copy(all, "rule", json_get(trial->spec, "turn_score"));
    json_set_copy(all, "results", json_get(trial->row, "turns"));
    AUTO_JSON *combined = trial_call(trial, "turns.grades.combine", all, error);
    json_set_copy(trial->row, "turns", json_get(combined, "results"));
    return (trial->grade = cJSON_DetachItemFromObject(combined, "grade"));
}
