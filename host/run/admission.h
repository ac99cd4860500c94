/* How many of a run's trials go at once. With -j it is that number.
 *
 * Otherwise there is always room for one trial for each CPU. Most agents mostly wait for a model,
 * so extra trials begin while the CPUs are idle, within the memory, the policy, the provider's
 * limits and the run's budget. A trial counts with all the memory that it is promised.
 *
 * A very short trial is mostly the start and the end of its sandbox, which wait for the kernel.
 * While all trials are like that, a few extra ones fill those waits, though the CPUs are busy.
 *
 * Those agents may all wake at once. Their time limits leave out what they lose to each other, but
 * a verifier may have limits of its own inside. So a verifier begins only when it would have its
 * CPUs, and if it loses them after all, it runs again once the extra trials have ended or wait like
 * it. A verifier that can't run twice waits for that in the first place.
 *
 * Builds that go on beside the trials crowd a verifier too, with or without -j. One that must not
 * be crowded pauses them (rootfs/build_pause.h). */
#pragma once

#include "gateway/spending.h"
#include "plan/plan.h"
#include "site/load.h"

#include <sched.h>

typedef struct Run Run;
typedef struct Trial Trial;

/* The place of one trial that is under way. It goes with the display's line of the same number. */
typedef struct {
    enum { SEAT_FREE, SEAT_WORKING, SEAT_PAUSED, SEAT_QUEUED, SEAT_VERIFYING } state;
    PlannedTrial trial;
    Amounts needs;
    uint64_t entered_at;
    bool is_first;       /* among the run's first `least` trials */
    cpu_set_t cpus;      /* to which its latest sandbox is bound */
    struct Fiber *fiber; /* while its verifier is queued */
} Seat;

typedef struct {
    Seat *seats;
    uint64_t least, most;             /* trials at once */
    uint64_t running, queued, strict; /* trials; verifiers that wait; those promised quiet */
    Amounts room, promised;           /* to the trials that are running */
    Load load;
    uint64_t starts_left;        /* of extra trials, until the next look */
    double idle_cpus;            /* at the last look, less those that verifiers have taken since */
    double cpu_seconds, seconds; /* of recent agents */
    uint64_t provider_most, limited_at, raised_at; /* see admission_note_rate_limit */
    Spent dearest;                                 /* the most that one trial has spent */
    uint64_t entered, first_ended;                 /* trials */
    uint64_t short_in_a_row;                       /* of the trials that ended last */
    Strings spending;
    uint64_t affordable; /* trials at once */
    uint64_t crowded_at; /* when more than `least` trials last were under way, or 0 */
} Admission;

/* Returns how many of `total` trials may go at once. Unless -j says so, that is within `room`. */
uint64_t admission_start(Run *run, uint64_t total, uint64_t room);
bool admission_adapts(const Admission *admission);
/* Call it every LOAD_PAUSE, if it adapts. */
void admission_look(Run *run);
void admission_free(Admission *admission);
/* Whether the trial may begin now. If so, it has the seat, which was free, until it leaves. */
bool admission_enter(Run *run, PlannedTrial trial, Seat *seat);
void admission_leave(Run *run, Seat *seat);
void admission_note_sandbox(const Trial *trial); /* once that has started */
/* While it waits for the work of another trial, whose verifier must then not wait for this one. */
void admission_set_paused(const Trial *trial, bool paused);
void admission_note_row(Run *run, const cJSON *row);
void admission_note_rate_limit(Run *run);

typedef struct {
    bool is_strict, is_beside_builds;
    double cpus; /* taken from `idle_cpus` */
    uint64_t began, time_lost;
} VerifierTurn;

/* For a verifier whose sandbox is ready. Its clock starts after the wait. */
VerifierTurn admission_await_verifier(Trial *trial);
/* Whether other trials crowded it, so that it must run again. */
bool admission_end_verifier(Trial *trial, const VerifierTurn *turn);
