/* A command's time limit, on a clock that leaves out the time which others cost it.
 *
 * Only the host knows how long the command has waited for the gateway. So the command is out of
 * time when the host has just said that, and none is left. If time seems to be up and the host says
 * nothing, as after Ctrl-Z, all processes are paused until it does. */
#include "sandbox/init/init.h"

#include <signal.h>

/* Processes can tell that they were paused, so a host that is only slow gets this long. */
#define HOST_GRACE 200
/* A shorter wait for the host is the ordinary cost of output, and a flood gains nothing by it. */
#define ORDINARY_WAIT 250

void deadline_begin(Deadline *deadline, const RunRequest *request) {
    if (request->time || request->flags & RUN_SERVICE)
        starvation_watch(&request->cpus);
    *deadline = (Deadline){.time = request->time,
                           .began = milliseconds_now(),
                           .starved_before = starvation_total(),
                           .had_before = starvation_time_had()};
}

static uint64_t present_wait(const Deadline *deadline) {
    uint64_t wait = deadline->waiting_since ? milliseconds_now() - deadline->waiting_since : 0;
    return deadline->paused || wait > ORDINARY_WAIT ? wait : 0;
}

Timing deadline_read(const Deadline *deadline) {
    uint64_t elapsed = milliseconds_now() - deadline->began;
    uint64_t lost = less_by(starvation_total(), deadline->starved_before) + deadline->waited +
                    present_wait(deadline);
    return (Timing){.elapsed = elapsed,
                    .had = smaller(elapsed, starvation_time_had() - deadline->had_before),
                    .lost = lost,
                    .lost_when_told = deadline->lost_when_told};
}

void deadline_note_wait(Deadline *deadline, bool waiting) {
    if (deadline->paused || waiting == (deadline->waiting_since != 0))
        return;
    deadline->waited += present_wait(deadline);
    deadline->waiting_since = waiting ? milliseconds_now() : 0;
}

void deadline_resume(Deadline *deadline) {
    if (!deadline->paused)
        return;
    deadline->waited += present_wait(deadline);
    deadline->waiting_since = 0;
    deadline->paused = false;
    kill(-1, SIGCONT);
}

uint64_t deadline_hold(Deadline *deadline) {
    if (!deadline->time)
        return UINT64_MAX;
    uint64_t left = less_by(deadline->time + HOST_GRACE, timing_spent(deadline_read(deadline)));
    if (left && !deadline->paused)
        return milliseconds_now() + left;
    if (!deadline->paused) {
        deadline_note_wait(deadline, false);
        deadline_note_wait(deadline, true);
    }
    deadline->paused = true;
    /* Again at each wake, since a process can set a timer to send itself SIGCONT. */
    kill(-1, SIGSTOP);
    return UINT64_MAX;
}

bool deadline_is_up(Deadline *deadline, const TimeReport *report) {
    if (!deadline->time)
        return false;
    starvation_look(report->cpu_time);
    Timing timing = deadline_read(deadline);
    uint64_t more = timing_add_wait(&timing, report->waited);
    deadline->waited += more;
    deadline->lost_when_told = timing.lost;
    channel_queue(FRAME_TIMING, &timing, sizeof timing);
    return timing_spent(timing) >= deadline->time;
}
