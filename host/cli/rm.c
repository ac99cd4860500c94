/* `trialbox rm`: deletes runs, and all that only they used. */
#include "cli/command.h"
#include "run/delete/deletion.h"
#include "site/policy_file.h"

/* The policy is read only to find the store, so a user whom it now refuses can still delete. */
int cli_rm(const Arguments *arguments, Error *error) {
    const Strings *experiments = option_values(arguments, "experiment");
    AUTO_POLICY_FILE file = {};
    AUTO_DELETION deletion = {.local_only = option_given(arguments, "only-here")};
    if (!arguments->operands.count && !experiments->count)
        return fail_as(-1, error, "name a run's folder, or an experiment with --experiment");
    if (!policy_file_read(POLICY_PATH, &file, error))
        return -1;
    AUTO_FREE char *store = store_path_of(&file.policy, getuid());
    if (!deletion_open(&deletion, store, option_given(arguments, "dry-run"), error) ||
        !deletion_add_named(&deletion, &arguments->operands, experiments, error))
        return -1;
    if (deletion.error_count && !deletion.gc.files.count)
        return 1;
    return deletion_finish(&deletion, error) ? deletion.error_count > 0 : -1;
}
