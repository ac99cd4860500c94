/* The scheduler: a fiber for each sandbox takes trials in the plan's order. */
#include "run/trial.h"
#include "util/console.h"
#include "util/parallel.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#define REDRAW_PAUSE 100
#define TICK_PAUSE 250

typedef struct {
    Run *run;
    DisplayLine *line;
} Worker;

void run_break(Run *run, const Error *error) {
    if (!run->broken)
        run->error = *error;
    run->broken = true;
    cancel_request(&run->cancel);
}

static void work(void *context) {
    const Worker *worker = context;
    Run *run = worker->run;
    fiber_set_token(&run->cancel);
    while (!fiber_cancelled() && run->next < plan_total(run->plan)) {
        uint64_t index = run->next++;
        if (!run->skipped || !run->skipped[index])
            trial_run(run, plan_trial(run->plan, index), worker->line);
    }
    worker->line->state = nullptr;
    if (--run->workers == 0)
        fiber_wake(run->supervisor);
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

/* Starts the workers, then draws the display and takes signals until they are done. */
static void supervise(void *context) {
    Run *run = context;
    AUTO_FREE Worker *workers = allocate(run->display.line_count, sizeof *workers);
    run->supervisor = fiber_current();
    for (; run->workers < run->display.line_count; run->workers++) {
        workers[run->workers] = (Worker){run, &run->display.lines[run->workers]};
        fiber_start(work, &workers[run->workers]);
    }
    while (run->workers) {
        fiber_poll(&(struct pollfd){run->signals, POLLIN, 0}, 1,
                   run->display.live ? clock_now() + REDRAW_PAUSE
                   : run->on_tick    ? clock_now() + TICK_PAUSE
                                     : NEVER);
        if (run->on_tick)
            run->on_tick(run);
        display_draw(&run->display);
        run_take_signal(run);
    }
}

static uint64_t default_jobs(const Plan *plan) {
    const cJSON *first = json_get(plan->summary, "first_limits");
    Amounts limits = limits_of(first);
    uint64_t jobs = smaller(cpu_count() / limits.of[CPUS],
                            site_total_cap(plan->site, TRIALS) / json_count(first, "trials"));
    jobs = smaller(jobs, site_total_cap(plan->site, CPUS) / limits.of[CPUS]);
    jobs = smaller(jobs, site_total_cap(plan->site, MEMORY) / limits.of[MEMORY]);
    return jobs ? jobs : 1;
}

/* Over a policy's total a trial waits. Over a job's memory it would be killed for the others' sake,
 * so here the largest trial counts. */
static uint64_t choose_jobs(const Run *run) {
    const Plan *plan = run->plan;
    uint64_t jobs = smaller(run->jobs ? run->jobs : default_jobs(plan), plan_total(plan));
    uint64_t memory = plan->site->job.of[MEMORY];
    uint64_t room = memory == UNLIMITED
                        ? jobs
                        : memory / json_count(json_get(plan->summary, "largest"), "memory");
    room = room ? room : 1;
    if (run->jobs && room < jobs)
        fprintf(stderr, "trialbox: this Slurm job has the memory for %u of %u trials at once\n",
                (unsigned)room, (unsigned)jobs);
    return smaller(jobs, room);
}

/* Each sandbox takes up to five sockets and a few files. */
uint64_t room_for_jobs(void) {
    struct rlimit files = {};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = smaller(files.rlim_max, 1 << 20);
    setrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur / 14;
}

bool run_prepare(Run *run, Error *error) {
    return plan_check_location_here(run->plan, error) && network_prepare(run, error) &&
           script_require(&run->plan->script, "trialbox.verdict", &run->verdict, error) &&
           script_require(&run->plan->script, "trialbox.turns", &run->turns, error);
}

bool run_trials(Run *run, Error *error) {
    uint64_t total = plan_total(run->plan);
    uint64_t jobs = choose_jobs(run);
    uint64_t room = smaller(JOBS_MAX, room_for_jobs());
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
    if (run->broken)
        *error = run->error;
    /* The rows reach the disk first, since the output may never be read. */
    bool finished = !run->broken && writer_finish(&run->writer, error);
    console_finish();
    display_finish(&run->display);
    return finished;
}

void run_close(Run *run) {
    gateway_stop();
    run_free(run);
}

void run_free(Run *run) {
    network_finish(run);
    faults_free(&run->faults);
    writer_close(&run->writer);
    free(run->skipped);
    run->skipped = nullptr;
}
