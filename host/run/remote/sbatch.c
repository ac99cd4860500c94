#include "run/remote/sbatch.h"

#include "run/remote/channel.h"
#include "run/remote/keys.h"
#include "units.h"
#include "util/fiber.h"
#include "util/process.h"

#include <inttypes.h>

/* sbatch itself keeps trying for two minutes when the queue is full. */
#define COMMAND_TIMEOUT (5 * MINUTE)

static bool run_command(const char *const *argv, const Buffer *input, Buffer *output,
                        Error *error) {
    AUTO_STRINGS environment = {};
    for (const char *const *name =
             ARGV("PATH", "HOME", "USER", "LOGNAME", "LD_LIBRARY_PATH", "KRB5CCNAME", "SLURM_CONF",
                  "SLURM_CONF_SERVER", "SBATCH_ACCOUNT", "SBATCH_PARTITION", "SBATCH_QOS",
                  "SBATCH_RESERVATION", "SBATCH_CONSTRAINT", JOB_KEY_VARIABLE);
         *name; name++)
        if (getenv(*name))
            strings_set_variable(&environment, *name, getenv(*name));
    strings_set_variable(&environment, "LC_MESSAGES", "C");
    /* Its own session shields it from Ctrl-C, which could leave a job whose id we never saw. */
    Program program = {.argv = argv,
                       .environment = environment.items,
                       .own_group = true,
                       .timeout = COMMAND_TIMEOUT};
    return process_run(&program, input, output, error);
}

/* The value of the last of the user's options that begins with `start`, or nullptr. */
static const char *find_option(const cJSON *target, const char *start) {
    const char *found = nullptr;
    JSON_EACH (option, json_get(target, "options"))
        if (starts_with(option->valuestring, start))
            found = option->valuestring + strlen(start);
    return found;
}

/* --mem, --mem-per-cpu and --mem-per-gpu exclude each other. */
static void add_size(const Submission *submission, Strings *argv) {
    const JobSize *size = &submission->size;
    strings_take(argv, format_text("--cpus-per-task=%" PRIu64, size->cpus));
    strings_take(argv, format_text("--time=%" PRIu64, (size->time + MINUTE - 1) / MINUTE));
    if (!find_option(submission->target, "--mem-per-"))
        strings_take(argv, format_text("--mem=%" PRIu64 "M", (size->memory + MIB - 1) / MIB));
}

static void add_users_options(const Submission *submission, Strings *argv) {
    for (const char *const *key = ARGV("partition", "account"); *key; key++)
        if (json_text(submission->target, *key, nullptr))
            strings_take(argv,
                         format_text("--%s=%s", *key, json_text(submission->target, *key, "")));
    JSON_EACH (option, json_get(submission->target, "options"))
        strings_add(argv, option->valuestring);
    const char *own = find_option(submission->target, "--exclude=");
    AUTO_BUFFER nodes = {};
    JSON_EACH (node, submission->excluded)
        if (cJSON_IsString(node))
            buffer_printf(&nodes, "%s%s", nodes.length ? "," : "", node->valuestring);
    if (nodes.length)
        strings_take(argv,
                     format_text("--exclude=%s%s%s", nodes.data, own ? "," : "", own ? own : ""));
}

static void write_script(const Submission *submission, Buffer *script) {
    AUTO_FREE char *self = realpath("/proc/self/exe", nullptr);
    buffer_add_text(script, "#!/bin/sh\nexec ");
    shell_quote(script, json_text(submission->target, "program", self ? self : "trialbox"));
    buffer_add_text(script, " worker");
    for (const char *const *word = submission->words; *word; word++) {
        buffer_add_char(script, ' ');
        shell_quote(script, *word);
    }
    buffer_add_char(script, '\n');
}

/* Of two options with one name, sbatch takes the later. So our defaults go before the user's
 * options, and what they must not change goes after. */
char *slurm_submit(const Submission *submission, Error *error) {
    AUTO_STRINGS argv = {};
    AUTO_BUFFER script = {};
    AUTO_BUFFER output = {};
    strings_add_each(&argv, ARGV("sbatch", "--requeue"));
    if (!submission->exact)
        add_size(submission, &argv);
    add_users_options(submission, &argv);
    if (submission->exact)
        add_size(submission, &argv);
    strings_add_each(
        &argv, ARGV("--parsable", "--nodes=1", "--ntasks=1", "--export=ALL", "--open-mode=append"));
    strings_take(&argv, format_text("--job-name=%s", submission->name));
    strings_take(&argv, format_text("--chdir=%s", submission->folder));
    strings_add_each(&argv, submission->own);
    write_script(submission, &script);
    if (!run_command((const char *const *)argv.items, &script, &output, error))
        return nullptr;
    size_t length = strspn(output.data, "0123456789");
    if (!length)
        error_set(error, "sbatch gave no job's id, but \"%.100s\"", output.data);
    return length ? format_text("%.*s", (int)length, output.data) : nullptr;
}

bool slurm_is_over_count(const Error *error) {
    for (const char *const *words =
             ARGV("MaxSubmit", "GrpSubmit", "job submit limit", "Invalid job array", "temporarily");
         *words; words++)
        if (strstr(error->text, *words))
            return true;
    return false;
}

bool slurm_cancel(const char *which, Error *error) {
    AUTO_FREE char *user = format_text("--user=%u", getuid());
    return run_command(ARGV("scancel", "--quiet", user, which), nullptr, nullptr, error);
}

bool slurm_read_queue(const char *name, Queue *queue, Error *error) {
    AUTO_FREE char *user = format_text("--user=%u", getuid());
    AUTO_BUFFER output = {};
    *queue = (Queue){};
    if (!run_command(ARGV("squeue", "--noheader", "--all", user, "--name", name, "--format=%t %r"),
                     nullptr, &output, error))
        return false;
    for (char *rest = output.data, *line; (line = strsep(&rest, "\n")) && *line; queue->count++) {
        queue->running += starts_with(line, "R ");
        if (starts_with(line, "PD ") && !starts_with(line, "PD Dependency"))
            snprintf(queue->reason, sizeof queue->reason, "%s", line + strlen("PD "));
    }
    return true;
}

bool slurm_was_cancelled(const char *name, const char *array) {
    AUTO_FREE char *start = format_text("\n%s ", array);
    AUTO_BUFFER output = {};
    buffer_add_char(&output, '\n');
    run_command(ARGV("squeue", "--noheader", "--all", "--states=all", "--name", name, "--sort=-e",
                     "--format=%F %T"),
                nullptr, &output, IGNORED);
    const char *last = strstr(output.data, start);
    return last && starts_with(last + strlen(start), "CANCELLED");
}

/* [DAYS-][HOURS:]MINUTES:SECONDS. Any word, such as "infinite", is NEVER. */
static uint64_t parse_time(const char *text) {
    uint64_t days = 0, seconds = 0;
    for (char *end;; text = end + 1) {
        uint64_t number = strtoull(text, &end, 10);
        if (end == text)
            return NEVER;
        if (*end == '-')
            days = number;
        else
            seconds = seconds * 60 + number;
        if (*end != '-' && *end != ':')
            return days * DAY + seconds * SECOND;
    }
}

static uint64_t number_after(const char *text, const char *key, uint64_t fallback) {
    const char *found = strstr(text, key);
    const char *value = found ? strchr(found, '=') : nullptr;
    return value ? strtoull(value + 1, nullptr, 10) : fallback;
}

/* Each line is a partition's name, with a star if it is the default, and its longest time. */
static uint64_t longest_time(const char *partitions, char *lines) {
    uint64_t longest = NEVER;
    AUTO_FREE char *wanted = format_text(",%s,", partitions ? partitions : "");
    for (char *line; (line = strsep(&lines, "\n")) && strchr(line, ' ');) {
        AUTO_FREE char *name = format_text(",%.*s,", (int)strcspn(line, "* "), line);
        if (partitions ? strstr(wanted, name) : strstr(line, "* "))
            longest = smaller(longest, parse_time(strchr(line, ' ') + 1));
    }
    return longest;
}

/* Half of the cluster's room for jobs is left to others. */
bool slurm_read_limits(const cJSON *target, SlurmLimits *limits, Error *error) {
    AUTO_BUFFER settings = {};
    AUTO_BUFFER partitions = {};
    if (!run_command(ARGV("scontrol", "show", "config"), nullptr, &settings, error) ||
        !run_command(ARGV("sinfo", "--noheader", "--all", "--format=%P %l"), nullptr, &partitions,
                     error))
        return false;
    limits->array = smaller(smaller(number_after(settings.data, "\nMaxArraySize ", 1001),
                                    number_after(settings.data, "max_array_tasks=", UINT32_MAX)),
                            number_after(settings.data, "\nMaxJobCount ", UINT32_MAX) / 2);
    const char *chosen = find_option(target, "--partition=");
    limits->time =
        longest_time(chosen ? chosen : json_text(target, "partition", getenv("SBATCH_PARTITION")),
                     partitions.data);
    return true;
}

uint64_t slurm_time_left(void) {
    const char *array = getenv("SLURM_ARRAY_JOB_ID"), *task = getenv("SLURM_ARRAY_TASK_ID");
    const char *alone = getenv("SLURM_JOB_ID");
    AUTO_FREE char *job =
        array && task ? format_text("%s_%s", array, task) : copy_text(alone ? alone : "");
    AUTO_BUFFER output = {};
    return *job && run_command(ARGV("squeue", "--noheader", "--jobs", job, "--format=%L"), nullptr,
                               &output, IGNORED)
               ? parse_time(output.data)
               : NEVER;
}
