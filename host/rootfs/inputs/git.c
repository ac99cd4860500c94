#include "rootfs/inputs/git.h"

#include "units.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/text.h"

#include <sys/mman.h>
#include <sys/pidfd.h>

/* Inode numbers and change times differ in each sandbox, so without the first two settings the
 * first `git status` there would read every file. */
#define SANDBOX_SETTINGS "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n[gc]\n\tauto = 0\n"

static const char *const plain_variables[] = {
    "GIT_CONFIG_NOSYSTEM=1",
    "GIT_CONFIG_GLOBAL=/dev/null",
    "GIT_ATTR_NOSYSTEM=1",
    "GIT_AUTHOR_NAME=trialbox",
    "GIT_AUTHOR_EMAIL=trialbox@trialbox.invalid",
    "GIT_AUTHOR_DATE=2020-01-01T00:00:00Z",
    "GIT_COMMITTER_NAME=trialbox",
    "GIT_COMMITTER_EMAIL=trialbox@trialbox.invalid",
    "GIT_COMMITTER_DATE=2020-01-01T00:00:00Z",
};

/* Set when trialbox is called from a git hook, these would point git at another repo. */
static const char *const repo_variables[] = {
    "GIT_DIR=",          "GIT_WORK_TREE=",
    "GIT_INDEX_FILE=",   "GIT_OBJECT_DIRECTORY=",
    "GIT_NAMESPACE=",    "GIT_COMMON_DIR=",
    "GIT_SHALLOW_FILE=", "GIT_ALTERNATE_OBJECT_DIRECTORIES=",
    "LC_ALL=",           nullptr};

/* The program points into `argv` and `variables`. */
static Program prepare(GitMode mode, const char *folder, const char *const *arguments,
                       Strings *argv, Strings *variables) {
    strings_add_each(argv, ARGV("git", "-C", folder, "--no-replace-objects", "--no-optional-locks",
                                "-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c",
                                "core.fsmonitor=false"));
    strings_add_each(argv, arguments);
    for (char **variable = environ; *variable; variable++)
        if (mode == GIT_AS_USER ? !starts_with_any(*variable, repo_variables)
                                : starts_with(*variable, "PATH="))
            strings_add(variables, *variable);
    for (size_t i = 0; mode == GIT_PLAIN && i < LENGTH(plain_variables); i++)
        strings_add(variables, plain_variables[i]);
    strings_add(variables, "LC_ALL=C");
    return (Program){.argv = (const char *const *)argv->items, .environment = variables->items};
}

bool git_start(const char *folder, const char *const *arguments, int output, pid_t *pid,
               Error *error) {
    AUTO_STRINGS argv = {};
    AUTO_STRINGS variables = {};
    Program program = prepare(GIT_AS_USER, folder, arguments, &argv, &variables);
    return process_start(&program, (int[]){-1, output, -1}, pid, error);
}

/* Unless `lender` is nullptr, git also looks in that folder's objects/. */
static bool run(GitMode mode, const char *folder, const char *lender, const char *const *arguments,
                const Buffer *input, Buffer *output, Error *error) {
    AUTO_STRINGS argv = {};
    AUTO_STRINGS variables = {};
    if (lender)
        strings_take(&variables,
                     format_text("GIT_ALTERNATE_OBJECT_DIRECTORIES=%s/objects", lender));
    Program program = prepare(mode, folder, arguments, &argv, &variables);
    if (!process_run(&program, input, output, error))
        return fail_within(error, "git");
    if (output && output->length && output->data[output->length - 1] == '\n')
        buffer_resize(output, output->length - 1);
    return true;
}

bool git_run(GitMode mode, const char *folder, const char *const *arguments, const Buffer *input,
             Buffer *output, Error *error) {
    return run(mode, folder, nullptr, arguments, input, output, error);
}

/* Reads the counts from the last line such as "Receiving objects:  45% (450/1000)". */
static void read_progress(int errors, Progress *progress) {
    char tail[256] = "";
    uint64_t size = (uint64_t)lseek(errors, 0, SEEK_CUR);
    if (pread(errors, tail, sizeof tail - 1, (off_t)less_by(size, sizeof tail - 1)) < 0)
        return;
    for (char *at = tail; (at = strstr(at, "Receiving objects:")) && (at = strchr(at, '('));) {
        uint64_t done = strtoull(at + 1, &at, 10), total = *at ? strtoull(at + 1, &at, 10) : 0;
        if (*at == ')') {
            progress->total = total;
            progress->done = done;
        }
    }
}

/* What git has printed, less its progress and its list of refs. */
static void read_messages(int errors, Buffer *messages) {
    AUTO_BUFFER all = {};
    lseek(errors, 0, SEEK_SET);
    file_read_descriptor(errors, PROCESS_OUTPUT_MAX, &all, IGNORED);
    for (char *rest = all.data, *line; (line = strsep(&rest, "\r\n"));)
        if (*line && !strstr(line, "% (") &&
            !starts_with_any(line, ARGV("remote: Enumerating objects", "remote: Total ", "From ",
                                        " * ", " + ", " - ", "   ")))
            buffer_printf(messages, "%s\n", line);
}

bool git_run_with_progress(const char *folder, const char *const *arguments, Progress *progress,
                           Error *error) {
    AUTO_STRINGS argv = {};
    AUTO_STRINGS variables = {};
    AUTO_BUFFER messages = {};
    Program program = prepare(GIT_AS_USER, folder, arguments, &argv, &variables);
    AUTO_CLOSE int errors = memfd_create("trialbox", MFD_CLOEXEC);
    pid_t pid;
    if (!process_start(&program, (int[]){-1, -1, errors}, &pid, error))
        return fail_within(error, "git");
    AUTO_CLOSE int handle = pidfd_open(pid, 0);
    while (handle >= 0 && !fiber_cancelled() &&
           !fiber_poll(&(struct pollfd){handle, POLLIN, 0}, 1, clock_now() + SECOND / 2))
        read_progress(errors, progress);
    int status = process_wait(pid, NEVER);
    read_messages(errors, &messages);
    return process_check(&program, status, buffer_text(&messages), error) ||
           fail_within(error, "git");
}

bool git_plain(const char *folder, const char *const *arguments, Buffer *output, Error *error) {
    return git_run(GIT_PLAIN, folder, arguments, nullptr, output, error);
}

static bool append(const char *folder, const char *name, const char *text, Error *error) {
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    return (fd >= 0 && write_all(fd, text, strlen(text))) || fail_errno(error, "%s", path);
}

/* It writes what `git init` does, with no template. */
static bool init(const char *folder, const char *branch, bool sha256, bool bare, Error *error) {
    for (const char *const *name = ARGV("objects/info", "objects/pack", "refs/heads", "refs/tags");
         *name; name++) {
        AUTO_FREE char *path = path_join(folder, *name);
        if (!folder_make_all(path, 0755, error))
            return false;
    }
    AUTO_FREE char *head = format_text("ref: refs/heads/%s\n", branch);
    AUTO_FREE char *settings =
        format_text("[core]\n\trepositoryformatversion = %d\n\tfilemode = true\n\tbare = %s\n%s",
                    sha256, bare ? "true" : "false\n\tlogallrefupdates = true",
                    sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "");
    return append(folder, "HEAD", head, error) && append(folder, "config", settings, error);
}

bool git_init(const char *folder, const char *branch, bool sha256, const char *settings,
              Error *error) {
    AUTO_FREE char *git = path_join(folder, ".git");
    return init(git, branch, sha256, false, error) &&
           append(git, "config", SANDBOX_SETTINGS, error) && append(git, "config", settings, error);
}

/* With one thread, the same objects always give the same packfile. */
bool git_init_bare(const char *folder, const char *branch, bool sha256, Error *error) {
    return init(folder, branch, sha256, true, error) &&
           append(folder, "config", "[pack]\n\tthreads = 1\n", error);
}

bool git_borrow_objects(const char *folder, const char *lender, Error *error) {
    AUTO_FREE char *line = format_text("%s/objects\n", lender);
    return append(folder, "objects/info/alternates", line, error);
}

/* A replacement could make a later commit pass for an ancestor, and a repo's own setting overrides
 * --no-replace-objects before git 2.42. */
#define NO_REPLACEMENTS "--git-dir=.", "-c", "core.useReplaceRefs=false"

bool git_write_commit_graph(const char *from, const char *to, Error *error) {
    AUTO_FREE char *objects = path_join(to, "objects");
    return folder_make_all(objects, 0700, error) &&
           run(GIT_PLAIN, from, to,
               ARGV(NO_REPLACEMENTS, "-c", "protocol.allow=never", "-c", "core.fsync=none",
                    "commit-graph", "write", "--reachable", "--object-dir", objects),
               nullptr, nullptr, error);
}

/* `--merged` follows tags of tags, and passes over those that end at anything but a commit. */
bool git_list_tags(const char *from, const GitPart *part, Buffer *tags, Error *error) {
    return !part->tags ||
           run(GIT_PLAIN, from, part->graph,
               ARGV(NO_REPLACEMENTS, "for-each-ref", "--format=%(objectname):%(refname)",
                    "--merged", part->commit, "refs/tags/", part->history ? nullptr : "--contains",
                    part->commit),
               nullptr, tags, error);
}

/* Only a fetch that has a depth records where a shallow clone's history ends, so that one gets
 * git's number for no limit. A failed fetch leaves a piece of a packfile behind. */
bool git_fetch_part(const char *to, const char *from, const char *common, const GitPart *part,
                    const Buffer *tags, Error *error) {
    AUTO_FREE char *shallow = path_join(common, "shallow");
    AUTO_FREE char *packs = path_join(to, "objects/pack");
    const char *depth = !part->history               ? "--depth=1"
                        : access(shallow, F_OK) == 0 ? "--depth=2147483647"
                                                     : "--update-shallow";
    if (git_run(GIT_PLAIN, to,
                ARGV("--git-dir=.", "-c", "fetch.unpackLimit=1", "-c", "core.fsync=none", "-c",
                     "protocol.version=2", "fetch", "--quiet", "--no-tags", "--stdin", "--atomic",
                     "--no-write-fetch-head", "--no-recurse-submodules",
                     "--upload-pack=git -c 'safe.directory=*' upload-pack", depth, "--", from,
                     part->commit),
                tags, nullptr, error))
        return !tags->length || git_plain(to, ARGV("--git-dir=.", "pack-refs"), nullptr, error);
    remove_tree(AT_FDCWD, packs, IGNORED);
    return false;
}
