/* The scheduler: a fiber for each sandbox takes trials in the plan's order. */
#include "plan/agent_programs.h"
#include "run/trial.h"
#include "store/text_layers.h"
#include "util/console.h"

#include <assert.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#define REDRAW_PAUSE 100
#define SAVE_PAUSE 50
#define TICK_PAUSE 250

typedef struct {
    Run *run;
    DisplayLine *line;
    Seat *seat; /* free unless the worker has a fiber */
} Worker;

void run_break(Run *run, const Error *error) {
    if (!run->broken)
        run->error = *error;
    run->broken = true;
    cancel_request(&run->cancel);
}

void run_note_proof(Run *run, PlannedTrial trial, const cJSON *row) {
    if (run->only_proves)
        progress_add(&run->display.progress, 1);
    display_erase(&run->display);
    proofs_note_row(run->proofs, trial, row);
    run->looks_again = true;
    fiber_wake(run->supervisor);
}

bool run_has_trials_left(const Run *run) {
    return run->next < plan_total(run->plan) || run->passed_over != NO_TRIAL;
}

static bool goes_on(const Run *run) {
    return !run->cancel.cancelled && !*run->budget_spent && !run->stopped;
}

/* Moves `next` to a trial that can run. One whose task is not ready is passed over, and has its
 * turn once the arms of the present task have all begun. */
static bool find_next(Run *run) {
    const Plan *plan = run->plan;
    if (run->only_proves || proofs_found_fault(run->proofs))
        return false;
    for (; goes_on(run); run->next++) {
        if (run->looks_again && run->next % plan->size.arms == 0) {
            run->next = smaller(run->next, run->passed_over);
            run->passed_over = NO_TRIAL;
            run->looks_again = false;
        }
        if (run->next >= plan_total(plan))
            return false;
        if (run->skipped && run->skipped[run->next])
            continue;
        size_t task = plan_trial(plan, run->next).task;
        if (!run->ready || (run->ready[task] && !proofs_are_pending(run->proofs, task)))
            return true;
        run->passed_over = smaller(run->passed_over, run->next);
    }
    return false;
}

/* Proofs go first, as a fault saves money, but leave half of the CPUs to the tasks that are ready.
 */
static bool take_trial(Worker *worker) {
    Run *run = worker->run;
    const PlannedTrial *proof = goes_on(run) ? proofs_next(run->proofs) : nullptr;
    bool found = find_next(run);
    if (proof && (!found || 2 * proofs_count_running(run->proofs) < run->admission.least)) {
        bool entered = admission_enter(run, *proof, worker->seat);
        if (entered)
            proofs_take(run->proofs);
        return entered;
    }
    if (!found || !admission_enter(run, plan_trial(run->plan, run->next), worker->seat))
        return false;
    if (run->ready)
        run->skipped[run->next] = true;
    run->next++;
    return true;
}

static void work(void *context) {
    Worker *worker = context;
    Run *run = worker->run;
    fiber_set_token(&run->cancel);
    do {
        trial_run(run, worker->seat->trial, worker->line);
        admission_leave(run, worker->seat);
    } while (take_trial(worker));
    worker->line->state = nullptr;
    if (!--run->workers && run->preparer)
        fiber_wake(run->preparer);
    fiber_wake(run->supervisor);
}

static void start_workers(Run *run, Worker *workers) {
    for (size_t i = 0; i < run->admission.most; i++) {
        if (run->admission.seats[i].state != SEAT_FREE)
            continue;
        workers[i] = (Worker){run, &run->display.lines[i], &run->admission.seats[i]};
        if (!take_trial(&workers[i]))
            return;
        run->workers++;
        fiber_start(work, &workers[i]);
    }
}

static sigset_t ending_signals(void) {
    sigset_t signals;
    struct sigaction hangup;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* Under nohup it stays ignored. */
    if (sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    return signals;
}

/* A second signal does not wait for anything. */
void run_take_signal(Run *run) {
    struct signalfd_siginfo caught;
    if (read(run->signals, &caught, sizeof caught) != sizeof caught)
        return;
    if (run->signal)
        _exit(128 + run->signal);
    run->signal = (int)caught.ssi_signo;
    cancel_request(&run->cancel);
}

/* Those that plan_pin has left, and those of late tasks. It goes on after a first Ctrl-C, since the
 * run's lock lists them. */
static void save_text_layers(void *context) {
    Run *run = context;
    const Store *store = &run->plan->store;
    Error error;
    bool saved = true;
    while (saved && (run->is_preparing || text_layers_count_unsaved(store))) {
        saved = text_layers_save(store, &error);
        fiber_wait(run->is_preparing ? clock_now() + SAVE_PAUSE : 0);
    }
    if (!saved && !run->broken && !run->stopped) {
        run->error = error;
        run->stopped = true;
    }
    run->is_saving = false;
    fiber_wake(run->supervisor);
}

/* Starts workers as there is room for them, draws the display and takes signals, until all is done.
 */
static void supervise(void *context) {
    Run *run = context;
    AUTO_FREE Worker *workers = allocate(run->display.line_count, sizeof *workers);
    run->supervisor = fiber_current();
    late_tasks_follow(run);
    if ((run->is_saving = !run->only_proves))
        fiber_start(save_text_layers, run);
    for (start_workers(run, workers); run->workers || run->is_preparing || run->is_saving;
         start_workers(run, workers)) {
        fiber_poll(&(struct pollfd){run->signals, POLLIN, 0}, 1,
                   admission_adapts(&run->admission) ? clock_now() + LOAD_PAUSE
                   : run->display.live               ? clock_now() + REDRAW_PAUSE
                   : run->on_tick                    ? clock_now() + TICK_PAUSE
                                                     : NEVER);
        if (run->on_tick)
            run->on_tick(run);
        admission_look(run);
        display_draw(&run->display);
        run_take_signal(run);
    }
}

/* Each sandbox takes up to five sockets and a few files. */
uint64_t room_for_jobs(void) {
    struct rlimit files = {};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = smaller(files.rlim_max, 1 << 20);
    setrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur / 14;
}

bool run_check_tasks(Run *run, bool proves, Error *error) {
    run->is_checked = true;
    if (run->skipped && !memchr(run->skipped, false, plan_total(run->plan)))
        return true;
    if ((!run->regraded && !plan_check_agent_programs(run->plan, false, error)) ||
        !network_prepare(run, error))
        return false;
    if (!proves)
        return true;
    run->proofs = proofs_new(run->plan, run->skipped);
    return proofs_run(run->proofs, run->jobs, error) ||
           fail_within(error, "nothing was spent (--no-solve runs it anyway)");
}

bool run_prepare(Run *run, Error *error) {
    return plan_check_location_here(run->plan, error) && network_prepare(run, error) &&
           script_require(&run->plan->script, "trialbox.verdict", &run->verdict, error) &&
           script_require(&run->plan->script, "trialbox.calls", &run->calls, error);
}

bool run_trials(Run *run, Error *error) {
    assert(run->is_checked || run->only_proves);
    uint64_t total = run->only_proves ? proofs_count_queued(run->proofs) : plan_total(run->plan);
    run->passed_over = NO_TRIAL;
    uint64_t room = smaller(JOBS_MAX, room_for_jobs());
    uint64_t jobs = admission_start(run, total, room);
    if (jobs > room)
        return fail(error, "at most %u trials can run at once here", (unsigned)room);
    /* The run is worth more than whatever reads its progress. */
    signal(SIGPIPE, SIG_IGN);
    if (!run_prepare(run, error))
        return false;
    display_start(&run->display, jobs, total);
    /* Before any fiber starts, since each keeps the signal mask that it began with. */
    sigset_t signals = ending_signals(), before;
    sigprocmask(SIG_BLOCK, &signals, &before);
    run->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    console_start();
    fiber_run(supervise, run);
    close_descriptor(&run->signals);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    /* The rows reach the disk first, since the output may never be read. */
    bool finished = !run->broken && writer_finish(&run->writer, error);
    console_finish();
    display_finish(&run->display);
    finished = finished && proofs_finish(run->proofs, error);
    if (run->broken || run->stopped)
        *error = run->error;
    if (run->ready && !run->only_proves && (run->stopped || proofs_found_fault(run->proofs)))
        return fail_within(error,
                           "the run has stopped (`trialbox extend` goes on once this is mended)");
    return finished && !run->stopped;
}

void run_close(Run *run) {
    gateway_stop();
    run_free(run);
}

void run_free(Run *run) {
    network_finish(run);
    faults_free(&run->faults);
    if (!run->only_proves)
        proofs_free(&run->proofs);
    writer_close(&run->writer);
    admission_free(&run->admission);
    free(run->ready);
    free(run->skipped);
    run->skipped = run->ready = nullptr;
}
