/* The time limit of an agent or a verifier, from which time lost to others is left out.
 *
 * While a command runs, init times it (sandbox/init/deadline.c). In between, time passes on
 * clock_now, which stands still while this program is stopped. Time is given back by moving the
 * deadline. The sandbox's own end, which the site's cap sets, does not move. */
#include "run/trial.h"

/* Our deadline comes before the keeper's, and leaves time to collect the changes. */
#define COLLECTING_TIME (2 * MINUTE)
#define GIVEN_BACK_MAX DAY
#define REPLAY_LIMITS 2
/* What it costs to ask something of a sandbox. That is not given back, so a flood gains nothing. */
#define ORDINARY_COST 5
/* Half of the time that the keeper lets a sandbox live past its end. */
#define HARMLESS_STALL (5 * SECOND)

uint64_t trial_plan_sandbox_time(Trial *trial, uint64_t time) {
    trial->clock.sandbox_need = time + local_services_time(trial) + COLLECTING_TIME;
    return smaller(trial->clock.sandbox_need + GIVEN_BACK_MAX,
                   site_trial_cap(trial->run->plan->site, TIME));
}

void trial_note_sandbox_start(Trial *trial, uint64_t time) {
    trial->clock.sandbox_began = clock_real();
    trial->clock.sandbox_end = trial->clock.sandbox_began + time;
    trial->clock.stalled_before = clock_stalled();
    trial->clock.waited = 0;
}

uint64_t trial_sandbox_deadline(const Trial *trial) {
    return clock_now() + less_by(trial->clock.sandbox_end, clock_real());
}

/* A function's deadline is kept in its call, where the Lua state's own waits look for it. */
static uint64_t *deadline_of(Trial *trial) {
    return trial->clock.call ? &trial->clock.call->deadline : &trial->clock.deadline;
}

void trial_start_clock(Trial *trial, uint64_t time) {
    trial->clock.limit = time;
    trial->clock.began = clock_real();
    trial->clock.cpu_limit = 0;
    /* A replay may be slower than its original, and gets that one's time when it has caught up. */
    bool replays = trial->branch.replaying && trial->phase == PHASE_AGENT;
    *deadline_of(trial) = clock_now() + (replays ? REPLAY_LIMITS * time : time);
}

bool trial_run_timed_call(Trial *trial, Call *call, int results, Error *error) {
    call->deadline = trial->clock.deadline;
    trial->clock.call = call;
    bool done = call_run(call, results, error);
    trial->clock.call = nullptr;
    trial->clock.deadline = call->deadline;
    return done;
}

uint64_t trial_time_left(Trial *trial) {
    return less_by(smaller(*deadline_of(trial), trial_sandbox_deadline(trial)), clock_now());
}

uint64_t trial_time_spent(Trial *trial) {
    return less_by(clock_now() + trial->clock.limit, *deadline_of(trial));
}

/* Since the running command began. */
static uint64_t time_lost_to_command(const Trial *trial) {
    return trial->sandbox_busy
               ? less_by(sandbox_time_lost(trial->sandbox), trial->clock.lost_before_command)
               : 0;
}

uint64_t trial_time_spent_so_far(Trial *trial) {
    return less_by(trial_time_spent(trial), time_lost_to_command(trial));
}

void trial_set_time_spent(Trial *trial, uint64_t spent) {
    TrialClock *clock = &trial->clock;
    uint64_t left = less_by(clock->limit, spent);
    clock->cpu_limit = 0;
    clock->command.left =
        less_by(clock_now() - clock->command.time, time_lost_to_command(trial)) + left;
    *deadline_of(trial) = clock_now() + left;
}

uint64_t trial_time_given_back(Trial *trial) {
    return less_by(clock_real() - trial->clock.began, trial_time_spent(trial));
}

ClockMark trial_mark_clock(Trial *trial) {
    return (ClockMark){clock_now(), less_by(*deadline_of(trial), clock_now())};
}

/* What runs in the background goes on during a wait. So however much is given back, the CPU time
 * that the sandbox has had since the first such wait is spent. */
void trial_charge(Trial *trial, ClockMark mark, uint64_t spent) {
    TrialClock *clock = &trial->clock;
    uint64_t elapsed = clock_now() - mark.time;
    spent = larger(spent, smaller(elapsed, spent + ORDINARY_COST));
    if (spent < elapsed && trial->sandbox && !sandbox_is_lost(trial->sandbox)) {
        uint64_t had = sandbox_time_had(trial->sandbox);
        clock->cpu_limit = clock->cpu_limit ? clock->cpu_limit : had + less_by(mark.left, spent);
        spent = larger(spent, less_by(mark.left, less_by(clock->cpu_limit, had)));
    }
    if (mark.left)
        *deadline_of(trial) = clock_now() + mark.left - spent;
}

/* Where the time limit is as long as the cap, any loss at all cuts it short. A small one must not
 * make an error of each timeout. */
bool trial_check_sandbox_end(Trial *trial) {
    const TrialClock *clock = &trial->clock;
    uint64_t now = clock_real(), stalled = clock_stalled() - clock->stalled_before;
    uint64_t lost = sandbox_time_lost(trial->sandbox);
    /* The agent may have kept its containers busy, so what they took was not lost to others. */
    for (size_t i = 0; now >= clock->sandbox_end && i < trial->containers.count; i++) {
        Usage usage = {};
        sandbox_measure(trial->containers.items[i].sandbox, &usage, IGNORED);
        lost = less_by(lost, (uint64_t)(usage.cpu_seconds * SECOND));
    }
    lost = larger(lost, stalled) + clock->waited;
    bool matters = lost > larger(SECOND, clock->limit / 10) ||
                   (stalled > HARMLESS_STALL && sandbox_has_ended(trial->sandbox));
    if (now < clock->sandbox_end || !matters ||
        now - clock->sandbox_began >= clock->sandbox_need + lost)
        return true;
    Error error;
    error_set(&error, "the sandbox reached its cap of %s, after %s were lost to causes outside it",
              format_duration(clock->sandbox_end - clock->sandbox_began).text,
              format_duration(lost / SECOND * SECOND).text);
    return trial_fail(trial, &error);
}

bool trial_has_outlived_sandbox(const Trial *trial) {
    return clock_real() + SECOND >= trial->clock.sandbox_end;
}
