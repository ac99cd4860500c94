/* `trialbox worker`: what trialbox itself runs on other machines, for `trialbox serve`, and after
 * Ctrl-C. */
#include "cli/command.h"
#include "rootfs/inputs/repo.h"
#include "run/remote/remote.h"
#include "run/serve/plans.h"
#include "store/staging.h"
#include "units.h"
#include "util/interrupt.h"

/* The first staging directory of a process removes those that dead ones have left. */
static void sweep_store(void) {
    AUTO_STORE store = {};
    AUTO_STAGING staging = {};
    if (store_open(&store, IGNORED) && staging_start(&store, &staging, IGNORED))
        mirrors_remove_partial_packfiles(&store);
}

bool cli_worker(const Arguments *arguments, Error *error) {
    char **argv = arguments->operands.items;
    size_t count = arguments->operands.count;
    const char *task = getenv("SLURM_ARRAY_TASK_ID");
    uint64_t shard_index = 0, number;
    if (count == 1 && same_text(argv[0], "serve"))
        return worker_serve(error);
    if (count == 1 && same_text(argv[0], "pin"))
        return pin_for_server(error);
    if (count == 2 && same_text(argv[0], "sweep") && parse_count(argv[1], &number))
        interrupt_finish((int)number, sweep_store);
    if (count == 2 && same_text(argv[0], "round"))
        return worker_end_round(argv[1], error);
    if (count == 2 && same_text(argv[0], "forget"))
        return worker_delete_copy(argv[1], error);
    if (count == 3 && same_text(argv[0], "share") && (!task || parse_count(task, &shard_index)))
        return worker_run_shard(argv[1], argv[2], shard_index, error);
    return fail(error, "`trialbox worker` is not for people; see `trialbox run --help`");
}
