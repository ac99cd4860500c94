#include "run/serve/served.h"

#include "util/redact.h"

#include <inttypes.h>

#define SERVED_MAX 4096
#define BUCKETS 1024
/* Between looks at the time that a sandbox has lost. A fork gets what was given back by then. */
#define LOOK_PAUSE (2 * SECOND)

struct Served {
    TrialClient client; /* first, so that a trial leads to its Served */
    uint64_t number;
    LIST_ENTRY(Served) in_bucket;
    size_t holders; /* its number until `stop`, and the requests that wait for it */
    ServedPlan *plan;
    PlannedTrial planned;
    Fiber *fiber; /* until its trial is over */
    Trial *trial; /* from its sandbox's start until then */

    bool is_starting, is_running; /* each has a queue of those who wait for its end */
    Queue start_queue, end_queue;
    ClientRequest *watcher; /* is told what the trial waits for */
    char reason[200];
    Served *original; /* of a fork, while it starts */
    uint64_t time_left;
    bool waits_for_room;             /* as a fork */
    size_t forks, waiting_forks;     /* of this one, that are starting */
    uint64_t waited, waited_through; /* how long any of those has waited, up to that time */

    const char *ending; /* why the agent's part is over, or nullptr */
    CancelToken visits; /* over the requests that use it */
    size_t visit_count;
    Map usages; /* the last that was seen of each sandbox, by its container's name */

    cJSON *grade;
    char *failure; /* why it has not started, or has no grade */
};

static LIST_HEAD(, Served) buckets[BUCKETS];
static uint64_t last_number;
static size_t served_count;
static Amounts forking; /* what the sandboxes hold whose forks are starting */

static Served *served_of(const Trial *trial) {
    return (Served *)trial->client;
}

static void release(Served **pointer) {
    Served *served = *pointer;
    if (!served || --served->holders)
        return;
    cJSON_Delete(served->grade);
    map_free(&served->usages);
    free(served->failure);
    free(served);
}

static Served *hold(const ClientRequest *request, Error *error) {
    uint64_t number = json_count(request->line, "sandbox");
    Served *served = LIST_FIRST(&buckets[number % BUCKETS]);
    while (served && served->number != number)
        served = LIST_NEXT(served, in_bucket);
    if (!served || served->is_starting) {
        error_set_code(error, ERROR_NO_SANDBOX, "there is no sandbox %" PRIu64, number);
        return nullptr;
    }
    served->holders++;
    return served;
}

static void forget(Served *served) {
    LIST_REMOVE(served, in_bucket);
    served_count--;
    release(&served);
}

void served_forget_all(void) {
    for (size_t i = 0; i < BUCKETS; i++)
        while (!LIST_EMPTY(&buckets[i]))
            forget(LIST_FIRST(&buckets[i]));
}

static void end_agent(Served *served, const char *why) {
    served->ending = served->ending ? served->ending : why;
    cancel_request(&served->visits);
    if (served->fiber)
        fiber_wake(served->fiber);
}

/* A verifier's Lua must end by an error and not by a cancel, or the trials that wait for one of its
 * controls would wait for ever. So once the agent's part is over, only its sandboxes are cancelled.
 */
static void note_cancel(void *context) {
    Served *served = context;
    if (served->trial)
        trial_fail(served->trial, &(Error){"it was stopped", ECANCELED});
    served->ending = "it was stopped";
    end_agent(served, nullptr);
}

/* The trial's side */

/* The trial's clock gets it too, so that reaching the site's cap through waiting is an error. */
static uint64_t count_wait_for_forks(Served *served) {
    if (served->waiting_forks)
        served->waited += clock_now() - served->waited_through;
    served->waited_through = clock_now();
    return served->trial->clock.waited = served->waited;
}

static void set_waiting(Served *fork, bool waits) {
    if (!fork->original || fork->waits_for_room == waits)
        return;
    count_wait_for_forks(fork->original);
    fork->waits_for_room = waits;
    fork->original->waiting_forks += waits ? 1 : SIZE_MAX;
}

static void note_waiting(Trial *trial, const char *reason) {
    Served *served = served_of(trial);
    set_waiting(served, served->is_starting);
    if (served->watcher && !same_text(served->reason, reason))
        request_note_waiting(served->watcher, reason);
    snprintf(served->reason, sizeof served->reason, "%s", reason);
}

static bool prepare(Trial *trial, Error *error) {
    Served *served = served_of(trial);
    served->trial = trial;
    if (!served->original)
        return true;
    Trial *original = served->original->trial;
    AUTO_SANDBOX *from = sandbox_open_channel(original->sandbox, error);
    set_waiting(served, false);
    trial_set_user(trial, USER_AGENT);
    return from && sandbox_copy_changes(from, trial->sandbox, error);
}

/* What the sandbox had lost and had when the agent's part began. */
typedef struct {
    ClockMark mark;
    uint64_t lost, had, next_look;
} Beginning;

static Beginning note_beginning(Trial *trial) {
    if (!trial->verifier)
        return (Beginning){.next_look = NEVER};
    sandbox_update_time_lost(trial->sandbox);
    uint64_t had = sandbox_time_had(trial->sandbox);
    return (Beginning){trial_mark_clock(trial), sandbox_time_lost(trial->sandbox), had,
                       clock_now() + LOOK_PAUSE};
}

/* Work that is graded must not run out of time because others had its CPUs, or the room for its
 * fork. */
static void give_back_time(Trial *trial, Beginning *beginning) {
    if (!trial->verifier || (trial_time_left(trial) && clock_now() < beginning->next_look))
        return;
    sandbox_update_time_lost(trial->sandbox);
    uint64_t had = less_by(sandbox_time_had(trial->sandbox), beginning->had);
    Timing timing = {.elapsed = clock_now() - beginning->mark.time,
                     .lost = sandbox_time_lost(trial->sandbox) - beginning->lost +
                             count_wait_for_forks(served_of(trial))};
    timing.had = smaller(had, timing.elapsed);
    trial_charge(trial, beginning->mark, timing_spent(timing));
    beginning->next_look = clock_now() + LOOK_PAUSE;
}

static void watch_agent(Served *served, Trial *trial, Beginning *beginning) {
    give_back_time(trial, beginning);
    network_take_events(trial);
    if (served->ending)
        return;
    if (sandbox_is_lost(trial->sandbox)) {
        end_agent(served, "it was ended from outside, or ran out of memory");
    } else if (trial->failed || trial->stopped || trial->abandoned) {
        end_agent(served, trial->failed ? "its trial failed" : "a hook stopped it");
    } else if (!trial_time_left(trial)) {
        trial_note_timeout(trial);
        end_agent(served, "its time is up");
    } else {
        fiber_wait(smaller(clock_now() + trial_time_left(trial), beginning->next_look));
    }
}

static bool act(Trial *trial, Error *error) {
    Served *served = served_of(trial);
    trial->has_acted = true;
    if (served->original) /* a fork gains no time */
        trial_start_clock(trial, served->time_left);
    Beginning beginning = note_beginning(trial);
    served->is_starting = false;
    queue_wake(&served->start_queue);
    while (!served->ending)
        watch_agent(served, trial, &beginning);
    while (served->visit_count)
        fiber_wait(NEVER);
    if (!fiber_cancelled())
        fiber_set_token(&server_token);
    return !sandbox_is_lost(trial->sandbox) || fail(error, "the sandbox no longer answers");
}

static void keep_grade(Trial *trial) {
    Served *served = served_of(trial);
    served->trial = nullptr;
    if (served->is_starting || served->client.cancel.cancelled || trial->abandoned) {
        AUTO_JSON *cause = cJSON_CreateString(
            trial->abandoned ? trial->run->budget_spent
            : trial->failed  ? trial->error.text
                             : json_text(trial->row, "stop_reason", "it was stopped"));
        redact_json(&trial->run->redactions, cause);
        served->failure = copy_text(cause->valuestring);
        return;
    }
    Error damage;
    if (!plans_check_layers(served->plan, true, &damage)) {
        served->failure = copy_text(damage.text);
        return;
    }
    cJSON *grade = served->grade = cJSON_CreateObject();
    cJSON_AddArrayToObject(grade, "suspect");
    for (const char *const *key = ARGV("status", "score", "scores", "reason", "suspect", "error",
                                       "friction", "ended", "limits_hit", "ignored_changes");
         *key; key++)
        json_set_copy(grade, *key, json_get(trial->row, *key));
    const Buffer *output = &trial->verifier_output;
    redact_json(&trial->run->redactions,
                json_set(grade, "output", json_new_text(buffer_text(output), output->length)));
}

static void live(void *argument) {
    AUTO(release) Served *served = argument;
    Error error;
    served->fiber = fiber_current();
    fiber_set_token(&served->client.cancel);
    if (!trial_serve(plans_run(served->plan), served->planned, &served->client, &error))
        served->failure = copy_text(error.text);
    fiber_set_token(nullptr);
    cancel_set_parent(&served->client.cancel, nullptr);
    plans_release(&served->plan);
    served->fiber = nullptr;
    served->is_starting = served->is_running = false;
    queue_wake(&served->start_queue);
    queue_wake(&served->end_queue);
    server_count_fiber(-1);
}

/* The requests' side */

static void stop(Served *served) {
    CancelToken *token = fiber_set_token(nullptr);
    cancel_request(&served->client.cancel);
    queue_wait(&served->end_queue, &served->is_running, IGNORED);
    fiber_set_token(token);
}

static void describe(const Trial *trial, cJSON *result) {
    const Credentials *user = &trial->layout->users[USER_AGENT];
    const char *name = strings_get_variable(&user->variables, "USER");
    AUTO_FREE char *number = format_text("%u", user->ids.uid);
    json_set_number(result, "sandbox", (double)served_of(trial)->number);
    json_set(result, "prompt", json_new_text(buffer_text(&trial->prompt), trial->prompt.length));
    json_set_text(result, "workdir", trial->layout->cwd);
    json_set_text(result, "user", name && *name ? name : number);
    cJSON *names = cJSON_AddArrayToObject(result, "containers");
    for (size_t i = 0; i < trial->containers.count; i++)
        json_append_once(names, trial->containers.items[i].name);
}

static bool start(ClientRequest *request, ServedPlan *plan, PlannedTrial planned, Served *original,
                  cJSON *result, Error *error) {
    if (served_count >= smaller(SERVED_MAX, room_for_jobs()))
        return fail(error,
                    "this server has %zu sandboxes that are not stopped, and room for no more",
                    served_count);
    AUTO(release) Served *served = allocate(1, sizeof *served);
    planned.index = last_number;
    planned.repeat = ++last_number;
    *served = (Served){.client = {.cancel = {.on_cancel = note_cancel, .context = served},
                                  .prepare = prepare,
                                  .act = act,
                                  .on_wait = note_waiting,
                                  .on_end = keep_grade},
                       .number = last_number,
                       .holders = 3,
                       .plan = plans_hold(plan),
                       .planned = planned,
                       .is_starting = true,
                       .is_running = true,
                       .watcher = request,
                       .original = original,
                       .time_left = original ? trial_time_left(original->trial) : 0};
    LIST_INSERT_HEAD(&buckets[served->number % BUCKETS], served, in_bucket);
    served_count++;
    cancel_set_parent(&served->client.cancel, &server_token);
    server_count_fiber(1);
    fiber_start(live, served);
    bool started = queue_wait(&served->start_queue, &served->is_starting, error) &&
                   (served->trial || fail(error, "%s", served->failure ?: served->ending));
    served->watcher = nullptr;
    set_waiting(served, false);
    if (started) {
        describe(served->trial, result);
        return true;
    }
    stop(served);
    forget(served);
    return false;
}

bool serve_start(ClientRequest *request, cJSON *result, Error *error) {
    PlannedTrial planned;
    AUTO(plans_release) ServedPlan *plan = plans_obtain(request, &planned, error);
    return plan && start(request, plan, planned, nullptr, result, error);
}

static bool fail_as_lost(const Served *served, Error *error) {
    return fail_code(error, ERROR_LOST, "the sandbox has ended: %s",
                     served->ending ? served->ending : served->failure);
}

Served *served_enter(ClientRequest *request, Error *error) {
    AUTO(release) Served *served = hold(request, error);
    if (!served || (served->ending && !fail_as_lost(served, error)))
        return nullptr;
    if (served->plan && !plans_check_layers(served->plan, false, error)) {
        error->code = ERROR_LOST;
        return nullptr;
    }
    served->visit_count++;
    cancel_set_parent(&request->cancel, &served->visits);
    return served;
}

bool served_leave(Served *served, ClientRequest *request, bool done, Error *error) {
    cancel_set_parent(&request->cancel, &server_token);
    if (!--served->visit_count || sandbox_is_lost(served->trial->sandbox))
        fiber_wake(served->fiber);
    return done || (served->ending && fail_as_lost(served, error));
}

Trial *served_trial(const Served *served) {
    return served->trial;
}

const char *served_take_limit(Served *served, const Container *container) {
    const char *name = container ? container->name : "";
    Usage now;
    if (!sandbox_measure(container ? container->sandbox : served->trial->sandbox, &now, IGNORED))
        return nullptr;
    const Usage *seen = map_lookup(&served->usages, name, strlen(name));
    Usage before = seen ? *seen : (Usage){};
    map_put(&served->usages, name, strlen(name), &now, sizeof now);
    return now.oom_kills > before.oom_kills           ? "memory"
           : now.refused_forks > before.refused_forks ? "pids"
                                                      : nullptr;
}

/* What these hold is in no one sandbox's files. */
static bool check_fork(const Trial *trial, Error *error) {
    const char *obstacle =
        trial->containers.count        ? "containers"
        : trial->layers->volumes.count ? "volumes"
        : json_first(json_get(json_get(trial->environment, "network"), "services"))
            ? "live services"
            : nullptr;
    return !obstacle ||
           fail_code(error, ERROR_BAD_REQUEST, "a sandbox with %s can't be forked", obstacle);
}

static void count_fork(Served *original, bool begins) {
    if (begins ? original->forks++ : --original->forks)
        return;
    for (Resource resource = 0; resource < TIME; resource++) {
        uint64_t amount = resource == TRIALS ? 1 : original->trial->limits.of[resource];
        forking.of[resource] += begins ? amount : -amount;
    }
}

/* Sandboxes that wait for their forks keep their own room, so they must leave enough for one. */
static bool check_room(const Served *original, Error *error) {
    const Trial *trial = original->trial;
    bool in_memory = same_text(json_text(trial->environment, "scratch", ""), "memory");
    for (Resource resource = 0; resource < TIME; resource++) {
        uint64_t amount = resource == TRIALS ? 1 : trial->limits.of[resource];
        if (forking.of[resource] + amount > site_total_cap(trial->run->plan->site, resource) &&
            !(resource == DISK && in_memory))
            return fail(error,
                        "the sandboxes that are being forked leave no room for a fork within your "
                        "total of %s; use fewer at once",
                        resource_names[resource]);
    }
    return true;
}

bool serve_fork(ClientRequest *request, cJSON *result, Error *error) {
    Served *original = served_enter(request, error);
    if (!original)
        return false;
    count_fork(original, true);
    bool started = check_fork(original->trial, error) && check_room(original, error) &&
                   start(request, original->plan, original->planned, original, result, error);
    count_fork(original, false);
    return served_leave(original, request, started, error);
}

bool serve_verify(ClientRequest *request, cJSON *result, Error *error) {
    AUTO(release) Served *served = hold(request, error);
    AUTO_BUFFER answer = {};
    json_add_bytes(&answer, json_text(request->line, "answer", ""));
    if (!served || (answer.length > ANSWER_SIZE_MAX &&
                    !fail_code(error, ERROR_BAD_REQUEST, "`answer` is over 1 MiB")))
        return false;
    if (!served->ending) {
        buffer_add(&served->trial->answer, answer.data, answer.length);
        json_set_number(served->trial->row, "exit_code", 0);
        end_agent(served, "it was verified");
    }
    served->watcher = request;
    *served->reason = '\0';
    bool ended = queue_wait(&served->end_queue, &served->is_running, error);
    served->watcher = served->watcher == request ? nullptr : served->watcher;
    json_merge(&result, served->grade);
    return ended && (served->grade ||
                     fail_code(error, ERROR_LOST, "the sandbox has no grade: %s", served->failure));
}

bool serve_stop(ClientRequest *request, cJSON *, Error *error) {
    AUTO(release) Served *served = hold(request, error);
    if (!served)
        return false;
    forget(served);
    stop(served);
    return true;
}

bool serve_tasks(ClientRequest *request, cJSON *, Error *error) {
    AUTO(plans_release) ServedPlan *served = plans_obtain(request, nullptr, error);
    const Plan *plan = served ? plans_run(served)->plan : nullptr;
    for (uint64_t i = 0; plan && i < plan->size.tasks; i++) {
        cJSON *task = plan_call(plan, "describe_task", cJSON_CreateNumber((double)i), error);
        AUTO_BUFFER prompt = {};
        if (!task)
            return false;
        join_prompts(task, &prompt);
        json_set(task, "prompt", json_new_text(buffer_text(&prompt), prompt.length));
        cJSON_DeleteItemFromObjectCaseSensitive(task, "treatment");
        if (!request_send(request, "task", task, error))
            return false;
    }
    return plan;
}
