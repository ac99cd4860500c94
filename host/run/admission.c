#include "rootfs/build_pause.h"
#include "run/trial.h"

#include <math.h>

/* Extra trials for each CPU between two looks, so that their load shows before many have begun. */
#define STARTS_PER_LOOK 2
/* What agents would use of the CPUs is held to this share, by the use of about this many rows. */
#define AGENTS_SHARE 0.5
#define ROWS_WEIGHED 20
/* After this many trials in a row that each took less than SHORT_TRIAL, the next is taken for one.
 */
#define SHORT_IN_A_ROW 20
#define SHORT_TRIAL 50
/* One overload brings many refusals, so those within this time count as one. */
#define RATE_LIMIT_PAUSE (5 * SECOND)
#define RAISE_PAUSE (30 * SECOND)
/* A trial may cost this many times the dearest so far. */
#define BUDGET_MARGIN 2
/* A verifier that lost less than this, or less than a fifth of its time, was not crowded. */
#define HARMLESS_LOSS 200
/* Of a sandbox's life, a waiting verifier leaves this beyond its own time. */
#define SANDBOX_RESERVE MINUTE

static uint64_t count_fitting(const Amounts *room, const cJSON *limits) {
    uint64_t count = UNLIMITED;
    for (Resource resource = TRIALS; resource <= CPUS; resource++)
        count = smaller(count, room->of[resource] / json_count(limits, resource_names[resource]));
    return count;
}

/* Over a policy's total a trial waits. Over a job's memory it would be killed for the others' sake,
 * so here the largest trial counts. */
static uint64_t hold_to_job(const Run *run, uint64_t jobs) {
    const Plan *plan = run->plan;
    uint64_t largest = json_count(json_get(plan->summary, "largest"), "memory");
    uint64_t room = larger(plan->site->job.of[MEMORY] / largest, 1);
    if (run->jobs && room < jobs)
        fprintf(stderr, "trialbox: this Slurm job has the memory for %u of %u trials at once\n",
                (unsigned)room, (unsigned)jobs);
    return smaller(jobs, room);
}

static void choose_range(Run *run, uint64_t wanted) {
    const Plan *plan = run->plan;
    const cJSON *first = json_get(plan->summary, "first_limits");
    Admission *admission = &run->admission;
    load_start(&admission->load);
    for (Resource resource = TRIALS; resource < TIME; resource++)
        admission->room.of[resource] = site_total_cap(plan->site, resource);
    uint64_t cpus = admission->load.cpus;
    uint64_t usual =
        smaller(cpus / json_count(first, "cpus"), count_fitting(&admission->room, first));
    uint64_t most = hold_to_job(run, smaller(WAITERS_PER_CPU * cpus, wanted));
    admission->least = smaller(larger(usual, 1), most);
    admission->room.of[MEMORY] = smaller(admission->room.of[MEMORY], memory_available());
    if (json_get(plan->summary, "concurrency"))
        most = smaller(most, json_count(plan->summary, "concurrency"));
    /* These have no agent that waits for a model. */
    admission->most = larger(admission->least, run->regraded || run->only_proves ? 0 : most);
    admission->provider_most = admission->most;
}

uint64_t admission_start(Run *run, uint64_t total, uint64_t room) {
    Admission *admission = &run->admission;
    if (run->jobs)
        admission->least = admission->most = hold_to_job(run, smaller(run->jobs, total));
    else
        choose_range(run, smaller(total, room));
    admission->seats = allocate(smaller(admission->most, room), sizeof(Seat));
    return admission->most;
}

void admission_free(Admission *admission) {
    free(admission->seats);
    strings_free(&admission->spending);
    *admission = (Admission){};
}

bool admission_adapts(const Admission *admission) {
    return admission->least < admission->most;
}

/* Trials that are under way when the run's budget ends get no row, and their cost is wasted. Cheap
 * trials end soonest, so what one may cost shows only once all of the first have ended. */
static uint64_t count_affordable(Run *run) {
    Admission *admission = &run->admission;
    const cJSON *budget = run->replay ? nullptr : run->plan->budget;
    if (!json_first(budget) || !json_first(json_get(run->plan->summary, "models")))
        return admission->most;
    if (admission->first_ended < admission->least || !admission->dearest.calls ||
        !spending_read(run->writer.folder, &admission->spending, IGNORED))
        return 0;
    Spent spent = spending_sum(&admission->spending, nullptr), *each = &admission->dearest;
    double left = fmin((json_number(budget, "calls", INFINITY) - spent.calls) / each->calls,
                       (json_number(budget, "tokens", INFINITY) - spent.tokens) / each->tokens);
    left = fmin(left, (json_number(budget, "cost", INFINITY) - spent.cost) / each->cost);
    return (uint64_t)fmax(0, fmin(left / BUDGET_MARGIN, (double)admission->most));
}

static void wake_queued(const Admission *admission) {
    for (size_t i = 0; admission->queued && i < admission->most; i++)
        if (admission->seats[i].state == SEAT_QUEUED)
            fiber_wake(admission->seats[i].fiber);
}

static bool is_waiting(const DisplayLine *line) {
    return line->state && same_text(line->state, "waiting");
}

/* A trial that waits for the policy's totals or for a service leaves the CPUs idle too. */
static bool some_trial_waits(const Display *display) {
    for (size_t i = 0; i < display->line_count; i++)
        if (is_waiting(&display->lines[i]))
            return true;
    return false;
}

static bool has_short_trials(const Admission *admission) {
    return admission->short_in_a_row >= SHORT_IN_A_ROW;
}

void admission_look(Run *run) {
    Admission *admission = &run->admission;
    const Load *load = &admission->load;
    if (!admission_adapts(admission) || !load_look(&admission->load))
        return;
    bool is_light = load_is_light(load);
    bool grows = (is_light || has_short_trials(admission)) && !some_trial_waits(&run->display);
    admission->starts_left = grows && is_light ? STARTS_PER_LOOK * load->cpus : 0;
    admission->affordable = grows ? count_affordable(run) : 0;
    admission->idle_cpus = round((double)load->cpus - load->busy);
    if (clock_now() > admission->raised_at + RAISE_PAUSE &&
        admission->provider_most < admission->most) {
        admission->provider_most++;
        admission->raised_at = clock_now();
    }
    wake_queued(admission);
}

/* Other programs may have taken memory since the run began. */
static bool has_room(const Run *run, const Amounts *needs) {
    const Admission *admission = &run->admission;
    for (Resource resource = TRIALS; resource < TIME; resource++) {
        uint64_t builds = resource == MEMORY ? run->plan->build_memory : 0;
        if (admission->promised.of[resource] + needs->of[resource] + builds >
            admission->room.of[resource])
            return false;
    }
    return memory_available() >= needs->of[MEMORY];
}

static bool takes_extra(const Admission *admission) {
    double wanted = (double)(admission->running + 1) * admission->cpu_seconds;
    if (admission->queued || admission->strict ||
        admission->running >= smaller(admission->provider_most, admission->affordable))
        return false;
    if (has_short_trials(admission) && 2 * admission->running < 3 * admission->least)
        return true;
    return admission->starts_left &&
           wanted <= AGENTS_SHARE * (double)admission->load.cpus * admission->seconds;
}

bool admission_enter(Run *run, PlannedTrial trial, Seat *seat) {
    Admission *admission = &run->admission;
    bool is_extra = admission->running >= admission->least;
    *seat = (Seat){.trial = trial, .entered_at = clock_real()};
    if (is_extra && !takes_extra(admission))
        return false;
    /* Builds have been promised memory, so that beside them only one trial is sure of a seat. */
    bool beside_builds = !run->jobs && run->plan->build_memory;
    if (admission_adapts(admission) || beside_builds) {
        AUTO_JSON *needs = plan_call_for(run->plan, "needs", trial, IGNORED);
        seat->needs = limits_of(needs);
        seat->needs.of[TRIALS] = json_count(needs, "trials");
    }
    if ((is_extra || (beside_builds && admission->running)) && !has_room(run, &seat->needs))
        return false;
    for (Resource resource = TRIALS; resource < TIME; resource++)
        admission->promised.of[resource] += seat->needs.of[resource];
    admission->starts_left = less_by(admission->starts_left, is_extra);
    admission->running++;
    seat->is_first = !trial.is_proof && admission->entered++ < admission->least;
    seat->state = SEAT_WORKING;
    return true;
}

static void note_crowd(Admission *admission) {
    if (admission->running > admission->least)
        admission->crowded_at = clock_real();
}

void admission_leave(Run *run, Seat *seat) {
    Admission *admission = &run->admission;
    note_crowd(admission);
    for (Resource resource = TRIALS; resource < TIME; resource++)
        admission->promised.of[resource] -= seat->needs.of[resource];
    admission->running--;
    admission->first_ended += seat->is_first;
    bool was_short = clock_real() - seat->entered_at < SHORT_TRIAL;
    admission->short_in_a_row = was_short ? admission->short_in_a_row + 1 : 0;
    seat->state = SEAT_FREE;
    wake_queued(admission);
}

static Seat *seat_of(const Trial *trial) {
    return &trial->run->admission.seats[trial->line - trial->run->display.lines];
}

void admission_note_sandbox(const Trial *trial) {
    if (admission_adapts(&trial->run->admission))
        seat_of(trial)->cpus = *sandbox_cpus(trial->sandbox);
}

void admission_set_paused(const Trial *trial, bool paused) {
    if (admission_adapts(&trial->run->admission))
        seat_of(trial)->state = paused ? SEAT_PAUSED : SEAT_WORKING;
}

void admission_note_row(Run *run, const cJSON *row) {
    Admission *admission = &run->admission;
    const cJSON *tokens = json_get(row, "tokens");
    Spent *dearest = &admission->dearest;
    double kept = 1 - 1.0 / ROWS_WEIGHED;
    admission->cpu_seconds = admission->cpu_seconds * kept + json_number(row, "cpu_seconds", 0);
    admission->seconds = admission->seconds * kept + json_number(row, "seconds", 0);
    dearest->calls = fmax(dearest->calls, json_number(row, "calls", 0));
    dearest->tokens =
        fmax(dearest->tokens, json_number(tokens, "input", 0) + json_number(tokens, "output", 0));
    dearest->cost = fmax(dearest->cost, json_number(row, "cost", 0));
}

/* As TCP does: half as many at once after a refusal, and then slowly more. */
void admission_note_rate_limit(Run *run) {
    Admission *admission = &run->admission;
    admission->raised_at = clock_now();
    if (clock_now() < admission->limited_at + RATE_LIMIT_PAUSE)
        return;
    admission->limited_at = clock_now();
    admission->provider_most = smaller(admission->provider_most, admission->running) / 2;
}

/* The other trials that could take a CPU. */
typedef struct {
    uint64_t count;
    bool agent_shares, verifier_shares; /* one is bound to a CPU of this seat's */
} Rivals;

/* A trial that waits for a sandbox or a service is none, as it may wait for this very seat. */
static Rivals find_rivals(const Run *run, const Seat *seat) {
    Rivals rivals = {};
    for (size_t i = 0; i < run->admission.most; i++) {
        const Seat *other = &run->admission.seats[i];
        if ((other->state != SEAT_WORKING && other->state != SEAT_VERIFYING) ||
            is_waiting(&run->display.lines[i]))
            continue;
        cpu_set_t both;
        CPU_AND(&both, &seat->cpus, &other->cpus);
        rivals.count++;
        if (CPU_COUNT(&both))
            *(other->state == SEAT_WORKING ? &rivals.agent_shares : &rivals.verifier_shares) = true;
    }
    return rivals;
}

/* Whether the queued verifier may begin. */
static bool take_turn(Run *run, const Seat *seat, VerifierTurn *turn) {
    Admission *admission = &run->admission;
    if (turn->is_strict && run->plan->preparation && builds_are_under_way())
        return false;
    if (!admission->crowded_at)
        return true;
    Rivals rivals = find_rivals(run, seat);
    double cpus = (double)smaller((uint64_t)CPU_COUNT(&seat->cpus), admission->load.cpus);
    bool is_quiet = rivals.count < admission->least;
    if (rivals.verifier_shares)
        return false;
    if (turn->is_strict)
        return is_quiet && !rivals.agent_shares;
    if (!is_quiet && (admission->strict || admission->idle_cpus < cpus))
        return false;
    admission->idle_cpus -= turn->cpus = cpus;
    return true;
}

VerifierTurn admission_await_verifier(Trial *trial) {
    Admission *admission = &trial->run->admission;
    VerifierTurn turn = {.is_strict = trial->was_crowded || trial->same_sandbox,
                         .is_beside_builds = trial->run->plan->preparation};
    if (!admission_adapts(admission) && !turn.is_beside_builds)
        return turn;
    if (turn.is_strict)
        builds_pause();
    uint64_t deadline =
        less_by(trial_sandbox_deadline(trial), trial->verifier_time + SANDBOX_RESERVE);
    note_crowd(admission);
    Seat *seat = seat_of(trial);
    seat->state = SEAT_QUEUED;
    seat->fiber = fiber_current();
    wake_queued(admission); /* which may have waited for this trial to leave their CPUs */
    admission->queued++;
    uint64_t queued_at = clock_now();
    while (!take_turn(trial->run, seat, &turn) && !fiber_cancelled() && clock_now() < deadline) {
        if (!same_text(trial->line->state, "queued"))
            log_step("%s: the verifier is queued", trial->id);
        trial->line->state = "queued";
        fiber_wait(turn.is_beside_builds ? smaller(deadline, clock_now() + LOAD_PAUSE) : deadline);
    }
    trial->clock.waited += clock_now() - queued_at; /* later turns may need this sandbox */
    seat->state = SEAT_VERIFYING;
    admission->queued--;
    admission->strict += turn.is_strict;
    trial->line->state = "verifying";
    turn.began = clock_real();
    turn.time_lost = sandbox_time_lost(trial->sandbox);
    trial_start_clock(trial, trial->verifier_time);
    return turn;
}

bool admission_end_verifier(Trial *trial, const VerifierTurn *turn) {
    Admission *admission = &trial->run->admission;
    if (!admission_adapts(admission) && !turn->is_beside_builds)
        return false;
    if (turn->is_strict)
        builds_resume();
    uint64_t lost =
        trial->sandbox ? less_by(sandbox_time_lost(trial->sandbox), turn->time_lost) : 0;
    note_crowd(admission);
    admission->strict -= turn->is_strict;
    admission->idle_cpus += turn->cpus;
    seat_of(trial)->state = SEAT_WORKING;
    wake_queued(admission);
    bool crowded = !turn->is_strict && !trial->failed &&
                   (admission->crowded_at > turn->began || turn->is_beside_builds) &&
                   lost > larger(HARMLESS_LOSS, (clock_real() - turn->began) / 5);
    if (crowded)
        log_step("%s: other work crowded the verifier, so it runs again", trial->id);
    trial->was_crowded |= crowded;
    return crowded;
}
