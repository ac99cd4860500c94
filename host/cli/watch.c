/* `trialbox watch` and `trialbox cancel`: a run that goes on without the command that began it. */
#include "cli/run.h"
#include "cli/summary.h"

#include <inttypes.h>

int cli_watch(const Arguments *arguments, Error *error) {
    const char *folder = arguments->operands.items[0];
    AUTO_JSON *recorded = run_folder_read_plan(folder, error);
    AUTO_REMOTE remote = {};
    return recorded && summary_check_rate(arguments, nullptr, error) &&
                   remote_attach(&remote, folder, error)
               ? watch_and_sum_up(arguments, folder, &remote, error)
               : -1;
}

bool cli_cancel(const Arguments *arguments, Error *error) {
    const char *folder = arguments->operands.items[0];
    AUTO_JSON *recorded = run_folder_read_plan(folder, error);
    AUTO_REMOTE remote = {};
    AUTO_RESULTS results = {};
    if (!recorded || !remote_attach(&remote, folder, error))
        return false;
    if (!remote.job_spec && writer_is_open(folder))
        return fail(error, "%s is open in another command, which Ctrl-C or `kill` ends", folder);
    const char *what = remote.job_spec ? "cancelled" : "it was not running";
    if (!remote_cancel(&remote, option_given(arguments, "abandon"), error) ||
        !results_open(folder, &results, error))
        return false;
    printf("%s; %" PRIu64 " of %" PRIu64 " trials are recorded\n", what, results.finished,
           results.total);
    return clean_if_asked(arguments, folder, error);
}
