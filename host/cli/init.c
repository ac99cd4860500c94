/* `trialbox init`: copies an example experiment. */
#include "cli/command.h"
#include "rootfs/inputs/git.h"
#include "util/archive/archive.h"
#include "util/files.h"
#include "util/text.h"

#define EXAMPLES DATA_DIR "/plugins/examples"
/* An example's folder of this name becomes a git repo. */
#define REPO_FOLDER "repo"

static bool make_repo(const char *folder, Error *error) {
    AUTO_FREE char *repo = path_join(folder, REPO_FOLDER);
    return git_plain(repo, ARGV("init", "--quiet", "--initial-branch=main"), nullptr, error) &&
           git_plain(repo, ARGV("add", "--all"), nullptr, error) &&
           git_plain(repo, ARGV("commit", "--quiet", "-m", "Start"), nullptr, error);
}

static bool open_example(const Arguments *arguments, int *example, Error *error) {
    AUTO_CLOSE int examples = open(EXAMPLES, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    int index;
    if (!folder_list(examples, &names, error) || !names.count)
        return fail(error, "there are no examples in " EXAMPLES);
    if (!option_choice(arguments, "example", (const char *const *)names.items, &index, error))
        return false;
    *example = openat(examples, option_text(arguments, "example", "starter"), FOLDER_FLAGS);
    return *example >= 0 || fail_errno(error, EXAMPLES);
}

static bool copy_example(const Arguments *arguments, const char *folder, Error *error) {
    AUTO_CLOSE int example = -1;
    AUTO_STRINGS names = {};
    if (!open_example(arguments, &example, error) || !folder_list(example, &names, error) ||
        !folder_make_all(folder, 0777, error))
        return false;
    AUTO_CLOSE int target = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (target < 0)
        return fail_errno(error, "%s", folder);
    for (size_t i = 0; i < names.count; i++)
        if (faccessat(target, names.items[i], F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return fail(error, "%s/%s exists already; name another folder", folder, names.items[i]);
    AUTO(extractor_finish) Extractor extractor = extractor_start(target, false);
    return tree_walk(example, ".", "", extractor_add_visit, &extractor, error) &&
           (!strings_contain(&names, REPO_FOLDER) || make_repo(folder, error));
}

bool cli_init(const Arguments *arguments, Error *error) {
    const char *folder = arguments->operands.count ? arguments->operands.items[0] : "";
    if (!copy_example(arguments, *folder ? folder : ".", error))
        return false;
    AUTO_FREE char *file = path_join(folder, "experiment.lua");
    text_print(stdout, "Wrote %s. Next: trialbox run %s\n", file, file);
    return true;
}
