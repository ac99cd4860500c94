/* What is the same for every kind of target: opening a run, and the lock on its journal. */
#include "gateway/client.h"
#include "run/remote/driver.h"
#include "util/fiber.h"

#include <assert.h>
#include <signal.h>

#define LOCK_PAUSE (SECOND / 5)

bool remote_set_target(Remote *remote, cJSON *target, Error *error) {
    const char *on = json_text(target, "on", "local");
    json_free(&remote->target);
    remote->target = target;
    remote->driver = same_text(on, "slurm")   ? &slurm_driver
                     : same_text(on, "local") ? nullptr
                                              : &ssh_driver;
    JSON_EACH (option, json_get(target, "options"))
        if (!target_check_option(json_as_text(option), error))
            return false;
    if (remote->driver)
        signal(SIGPIPE, SIG_IGN);
    return target_check_place(on, error);
}

bool remote_choose(Remote *remote, cJSON *target, const Plan *plan, Error *error) {
    const cJSON *locations = json_get(plan->summary, "locations");
    if (!remote_set_target(remote, target, error))
        return false;
    return remote->driver ? remote->driver->check(remote, locations, error)
                          : plan_check_location_here(plan, error);
}

static bool set_folder(Remote *remote, const char *folder, Error *error) {
    remote->attached = clock_now();
    remote->folder = realpath(folder, nullptr);
    return remote->folder || fail_errno(error, "%s", folder);
}

bool remote_send(Remote *remote, Run *run, Error *error) {
    assert(remote->driver);
    uint64_t total = plan_total(run->plan);
    if (!set_folder(remote, run->writer.folder, error))
        return false;
    gateway_stop();
    remote->writer = &run->writer;
    remote->wanted = allocate(total, 1);
    for (uint64_t index = 0; index < total; index++)
        remote->left += remote->wanted[index] = !run->skipped || !run->skipped[index];
    if (!remote->left)
        return remote_unlock(remote, error);
    remote->sent = true;
    remote->job_spec = job_spec_make(remote, run, error);
    return remote->job_spec && remote->driver->start(remote, error);
}

bool remote_reload(Remote *remote, Error *error) {
    json_free(&remote->job_spec);
    if (!job_spec_read(remote->folder, &remote->job_spec, error))
        return false;
    const cJSON *target = json_get(remote->job_spec, "target");
    return !remote->job_spec ||
           (remote_set_target(remote, cJSON_Duplicate(target, true), error) &&
            (remote->driver || fail(error, "%s/" JOB_SPEC_FILE " is damaged", remote->folder)));
}

bool remote_attach(Remote *remote, const char *folder, Error *error) {
    return set_folder(remote, folder, error) && remote_reload(remote, error);
}

bool remote_lock(Remote *remote, uint64_t deadline, Error *error) {
    for (bool busy = true; !remote->writer; fiber_wait(clock_now() + LOCK_PAUSE)) {
        if (!writer_join(&remote->own, remote->folder, &busy, error))
            return false;
        if (!busy) {
            remote->writer = &remote->own;
            return remote_reload(remote, error) && (!remote->job_spec || round_open(remote, error));
        }
        if (clock_now() >= deadline)
            break;
    }
    return true;
}

bool remote_unlock(Remote *remote, Error *error) {
    bool flushed = !remote->writer || writer_finish(remote->writer, error);
    if (remote->writer)
        writer_close(remote->writer);
    remote->writer = nullptr;
    return flushed;
}

void remote_note_waiting(Remote *remote, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remote->waiting, sizeof remote->waiting, format, arguments);
    va_end(arguments);
}

bool remote_cancel(Remote *remote, bool abandon, Error *error) {
    remote->last_round = true;
    if (!abandon)
        return !remote->job_spec || remote->driver->cancel(remote, error);
    if (!remote_lock(remote, clock_now() + 5 * SECOND, error))
        return false;
    if (!remote->writer)
        return fail(error, "another process has %s open; end the one that watches it first",
                    remote->folder);
    return !remote->job_spec ||
           (round_gather(remote, error) && round_conclude(remote, "it was abandoned", error));
}

bool remote_reconcile(const char *folder, Error *error) {
    AUTO_REMOTE remote = {.last_round = true};
    if (!remote_attach(&remote, folder, error))
        return false;
    while (remote.job_spec && !remote.seen_working)
        if (!remote.driver->advance(&remote, error))
            return false;
    return true;
}

void remote_close(Remote *remote) {
    channel_close(&remote->channel);
    writer_close(&remote->own);
    json_free(&remote->target);
    json_free(&remote->job_spec);
    free(remote->folder);
    free(remote->wanted);
    *remote = (Remote){};
}
