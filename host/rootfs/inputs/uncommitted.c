#include "rootfs/inputs/uncommitted.h"

#include "rootfs/inputs/git.h"
#include "util/files.h"
#include "util/text.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define STATUS "status", "--porcelain", "--no-renames"
#define SMALL_INDEX (512 * KIB) /* about 5,000 files */
#define LOWEST_PRIORITY 19

static struct {
    pid_t git;
    int output;
    char *name;
} background;

bool uncommitted_work_exists(const RepoPin *pin) {
    AUTO_BUFFER changes = {};
    return pin->is_checked_out &&
           git_run(GIT_AS_USER, pin->origin, ARGV(STATUS), nullptr, &changes, IGNORED) &&
           changes.length;
}

static void warn(const char *name) {
    text_print(stderr, "trialbox: %s has uncommitted work, which no sandbox sees\n", name);
}

/* Git is not waited for, since the program is about to end. */
static void end_background(void) {
    if (lseek(background.output, 0, SEEK_END) > 0)
        warn(background.name);
    if (waitpid(background.git, nullptr, WNOHANG) == 0)
        kill(background.git, SIGKILL);
}

void uncommitted_work_warn(const RepoPin *pin, const char *name) {
    AUTO_FREE char *index = path_join(pin->folder, "index");
    struct stat status;
    if (!pin->is_checked_out || background.git)
        return;
    if (stat(index, &status) < 0 || (uint64_t)status.st_size <= SMALL_INDEX) {
        if (uncommitted_work_exists(pin))
            warn(name);
        return;
    }
    background.output = memfd_create("trialbox", MFD_CLOEXEC);
    if (!git_start(pin->origin, ARGV("-c", "core.preloadIndex=false", STATUS), background.output,
                   &background.git, IGNORED))
        return;
    setpriority(PRIO_PROCESS, (id_t)background.git, LOWEST_PRIORITY);
    background.name = copy_text(name);
    atexit(end_background);
}
