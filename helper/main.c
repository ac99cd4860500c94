/* trialbox-helper: the one program that runs with privilege. It is setuid root.
 *
 *   start WORD...   starts a sandbox (request.h), and stays as its keeper
 *   store           makes the caller's store
 *   sweep           frees the slots and cgroups of trials that have ended
 *   list            sends the caller's records of the ledger (ledger.h); root gets everyone's
 *   kill PID        kills the keeper of one of the caller's trials; root may kill anyone's
 */
#include "helper.h"

#include "filter.h" /* compiled at build time from syscalls.txt */

#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Its user namespace owns none of these, so no capability of the trial's counts in them. */
#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

/* The kernel makes a process undumpable from the start if it can't read its own program. */
static int open_init(void) {
    struct stat status;
    int program = open_roots(PROGRAM_DIR "/trialbox-init", O_PATH);
    must(fstat(program, &status), "trialbox-init");
    if (status.st_mode & (S_IRGRP | S_IROTH))
        die(PROGRAM_DIR "/trialbox-init must have mode 711");
    return program;
}

static void wait_for_keeper(int link) {
    /* After the drop, which would clear it; before the answer, which shows the keeper alive. */
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie init to its keeper");
    if (send(link, "", 1, MSG_NOSIGNAL) != 1 || read(link, &(char){}, 1) != 1)
        die("the keeper is gone");
}

/* Init gets its socket as 0, 1 and 2, and then the others. Each has a number above their places. */
static void hand_over_descriptors(const Trial *trial) {
    must(close_range(INIT_UPPER_FD, ~0U, CLOSE_RANGE_CLOEXEC), "close descriptors");
    must(dup2(trial->upper, INIT_UPPER_FD), "hand over the upper folder");
    must(dup2(trial->lower, INIT_LOWER_FD), "hand over the lower folder");
    if (trial->request.network)
        must(dup2(trial->tun, INIT_TUN_FD), "hand over the tun device");
    must(dup2(STDIN_FILENO, STDOUT_FILENO), "let go of the keeper's socket");
    must(dup2(STDIN_FILENO, STDERR_FILENO), "let go of the caller's error output");
}

[[noreturn]] static void become_init(Trial *trial, const Cgroup *cgroup, int program, int link) {
    cgroup_join(cgroup);
    must(setsid(), "start a session");
    network_make(trial);
    mounts_build(trial, cgroup, link);
    must(setns(trial->user_namespace, CLONE_NEWUSER), "enter the user namespace");
    /* Before the drop: without no_new_privs, loading a filter takes CAP_SYS_ADMIN. */
    struct sock_fprog filter = {LENGTH(filter_code), filter_code};
    must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter), "load the system call filter");
    identity_become_init(trial);
    wait_for_keeper(link);
    hand_over_descriptors(trial);
    execveat(program, "", (char *[]){"trialbox-init", nullptr}, (char *[]){nullptr}, AT_EMPTY_PATH);
    _exit(HELPER_FAILED);
}

[[noreturn]] static void start(Trial *trial, char *const *words) {
    const char *fault = request_parse(words, &trial->request);
    grant_find_rule(trial);
    grant_check_request(trial, fault);
    grant_open_store(trial);
    int program = must(fcntl(open_init(), F_DUPFD_CLOEXEC, INIT_TUN_FD + 1), "trialbox-init");

    slot_take(trial);
    grant_log(trial);
    Cgroup cgroup = {.clone_into = -1};
    cgroup_choose_paths(trial, &cgroup.paths);
    slot_note_cgroup(trial, &cgroup.paths);
    cgroup_make(trial, &cgroup);
    identity_make_namespaces(trial);

    int link[2], init = -1;
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link), "link keeper and init");
    const char *type = trial->request.memory_scratch ? "tmpfs" : "ext4";
    trial->scratch = must(fsopen(type, FSOPEN_CLOEXEC), type); /* both processes use it */
    struct clone_args arguments = {
        .flags = NAMESPACES | CLONE_PIDFD, .pidfd = (uintptr_t)&init, .exit_signal = SIGCHLD};
    if (cgroup.clone_into >= 0) {
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = (uint64_t)cgroup.clone_into;
    }
    if (must(syscall(SYS_clone3, &arguments, sizeof arguments), "make the namespaces") == 0) {
        close(link[0]);
        become_init(trial, &cgroup, program, link[1]);
    }
    scratch_create(trial, link[0]);
    keep(trial, &cgroup, init, link[0]);
}

int main(int argc, char **argv) {
    Trial trial = {.caller = prologue()};
    if (argc > 2 && strcmp(argv[1], "start") == 0) {
        start(&trial, argv + 2);
    } else if (argc == 2 && strcmp(argv[1], "store") == 0) {
        grant_find_rule(&trial);
        grant_open_store(&trial);
    } else if (argc == 2 && strcmp(argv[1], "sweep") == 0) {
        slot_sweep();
    } else if (argc == 2 && strcmp(argv[1], "list") == 0) {
        slot_list(&trial);
    } else if (argc == 3 && strcmp(argv[1], "kill") == 0) {
        slot_kill(&trial, argv[2]);
    } else {
        die("this program is run by trialbox; see trialbox(1)");
    }
    return 0;
}
