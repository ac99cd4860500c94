/* The host's part in timing a command (sandbox/init/deadline.c), and in waiting for its answers. */
#include "sandbox/internal.h"

/* How long init may take to answer, under a fork bomb or with no memory left. */
#define ANSWER_TIMEOUT (8 * SECOND)
#define EXTENSIONS_MAX 100

uint64_t sandbox_cpu_time(Sandbox *sandbox) {
    Usage usage;
    sandbox_measure(sandbox, &usage, IGNORED);
    return (uint64_t)(usage.cpu_seconds * SECOND);
}

uint64_t sandbox_time_had(Sandbox *sandbox) {
    return sandbox_cpu_time(sandbox) / larger(CPU_COUNT(&sandbox->cpus), 1);
}

uint64_t sandbox_time_lost(const Sandbox *sandbox) {
    return sandbox->time_lost;
}

void sandbox_update_time_lost(Sandbox *sandbox) {
    AUTO_BUFFER output = {};
    ServiceReply reply;
    if (!sandbox_ask_service(sandbox, (ServiceRequest){.cpus = sandbox->cpus}, &reply, &output,
                             IGNORED))
        return;
    sandbox->time_lost += less_by(reply.starved, sandbox->starved);
    sandbox->starved = larger(reply.starved, sandbox->starved);
}

/* A stopped gateway holds up both connections at once. */
uint64_t timing_ask_gateway(Sandbox *sandbox) {
    uint64_t waited = 0;
    for (ConnectionKind kind = 0; kind < CONNECTION_COUNT; kind++)
        if (sandbox->connections[kind])
            waited = larger(waited, gateway_take_waited(sandbox->connections[kind]));
    return waited;
}

void timing_report(Sandbox *sandbox) {
    TimeReport report = {.waited = timing_ask_gateway(sandbox)};
    report.cpu_time = sandbox_cpu_time(sandbox);
    frame_queue(sandbox, FRAME_TIME, &report, sizeof report);
}

AnswerWait answer_wait_begin(void) {
    return (AnswerWait){.until = clock_now() + ANSWER_TIMEOUT};
}

/* On a crowded machine init may be slow through no fault of the sandbox's. So the wait goes on for
 * as long as the sandbox gets some CPU time, and has not had that of a whole wait. */
bool answer_wait_goes_on(Sandbox *sandbox, AnswerWait *answer) {
    uint64_t cpu_time = sandbox_cpu_time(sandbox);
    if (!answer->extensions++)
        answer->first_cpu_time = cpu_time;
    else if (cpu_time == answer->last_cpu_time || answer->extensions > EXTENSIONS_MAX ||
             cpu_time - answer->first_cpu_time >= ANSWER_TIMEOUT / 2)
        return false;
    answer->last_cpu_time = cpu_time;
    answer->until = clock_now() + ANSWER_TIMEOUT;
    return true;
}
