#include "rootfs/builder.h"

#include "rootfs/build_pause.h"
#include "rootfs/inputs/system_base.h"
#include "site/allowed.h"
#include "store/staging.h"
#include "util/parallel.h"

#include <sys/statvfs.h>

#define TAIL_KEPT 1024
#define CAPTURE_TIME (10 * MINUTE)

static const Amounts build_limits = {{1, BUILD_MEMORY, 8, 4096, 16 * GIB, 60 * MINUTE}};

typedef struct {
    SandboxSpec spec;
    const Builder *builder;
    KeepChanges keep;
    void *context;
    const Site *site;
    Sandbox *sandbox;
    uint64_t time, deadline;
    bool has_waited; /* for the policy's totals */
    Buffer tail, unprinted;
    Strings notes; /* from the gateway */
    bool done;
    Error *error;
} Job;

Ids ids_of(const ImageUser *user) {
    Ids ids = {user->uid, user->gid, (uint32_t)smaller(user->group_count, LENGTH(ids.groups)), {}};
    memcpy(ids.groups, user->groups, ids.group_count * sizeof *ids.groups);
    return ids;
}

/* The default disk limit is a third of the free space: the scratch takes that much, and what the
 * build writes there is then copied into the store. */
static bool choose_limits(Job *job, Error *error) {
    Amounts usual = build_limits, *limits = &job->spec.limits;
    struct statvfs space;
    if (statvfs(job->site->policy->store, &space) == 0)
        usual.of[DISK] = smaller(usual.of[DISK], space.f_bavail * space.f_frsize / 3 + MIB);
    usual.of[CPUS] = smaller(usual.of[CPUS], cpu_count());
    *limits = job->builder->limits;
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++) {
        if (!limits->of[resource])
            limits->of[resource] = smaller(usual.of[resource], site_trial_cap(job->site, resource));
        if (!site_check_limit(job->site, resource, limits->of[resource], error))
            return fail_within(error, "%s", resource_names[resource]);
    }
    job->time = limits->of[TIME];
    limits->of[TIME] = smaller(job->time + CAPTURE_TIME, site_trial_cap(job->site, TIME));
    return true;
}

static void print_log(Job *job, const char *data, size_t length) {
    AUTO_BUFFER safe = {};
    buffer_add(&job->unprinted, data, length);
    size_t whole = utf8_whole_length(job->unprinted.data, job->unprinted.length);
    text_escape(&safe, job->unprinted.data, whole);
    buffer_drop_front(&job->unprinted, whole);
    fputs(buffer_text(&safe), job->builder->log);
    fflush(job->builder->log);
}

/* Package managers redraw their progress with carriage returns. */
static bool take_output(void *context, Stream, const char *data, size_t length) {
    Job *job = context;
    size_t start = job->tail.length;
    for (size_t i = 0; i < length; i++)
        if (data[i] && (data[i] != '\r' || (i + 1 < length && data[i + 1] != '\n')))
            buffer_add_char(&job->tail, (char)(data[i] == '\r' ? '\n' : data[i]));
    if (job->builder->log && job->tail.length > start)
        print_log(job, job->tail.data + start, job->tail.length - start);
    buffer_drop_front(&job->tail, job->tail.length - smaller(job->tail.length, TAIL_KEPT));
    return true;
}

static bool take_events(void *context) {
    Job *job = context;
    sandbox_take_network_notes(job->sandbox, &job->notes);
    return true;
}

static bool fail_command(Job *job, const Strings *argv, const CommandResult *result, Error *error) {
    AUTO_BUFFER text = {};
    Usage usage = {};
    sandbox_measure(job->sandbox, &usage, error);
    take_events(job);
    buffer_add_char(&text, '`');
    bool by_shell = argv->count == 3 && same_text(argv->items[1], "-c");
    text_escape_line(&text, argv->items[by_shell ? 2 : 0], 120);
    if (result->timed_out)
        buffer_printf(&text, "` ran past the time limit of %s", format_duration(job->time).text);
    else
        buffer_printf(&text, "` ended with status %d", result->reply.exit_code);
    const bool reached[RESOURCE_COUNT] = {
        [MEMORY] = usage.oom_kills, [PIDS] = usage.refused_forks, [DISK] = result->reply.disk_full};
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        if (reached[resource])
            buffer_printf(&text, ", at its %s limit of %s", resource_names[resource],
                          amount_format(resource, job->spec.limits.of[resource]).text);
    if (result->reply.exit_code == EXIT_FOREIGN_ABI)
        buffer_add_text(&text, " (" FOREIGN_ABI_TEXT ")");
    if (job->notes.count)
        buffer_printf(&text, " (%.300s)", job->notes.items[0]);
    if (!job->builder->log)
        output_add_end(&text, &job->tail);
    return fail(error, "%s", text.data);
}

void output_add_end(Buffer *text, const Buffer *output) {
    size_t length = output->length;
    while (length && output->data[length - 1] == '\n')
        length--;
    if (!length)
        return;
    buffer_add_text(text, "; its output ended:\n");
    text_escape(text, output->data, length);
}

static bool run_one(Job *job, const BuildCommand *wanted, Error *error) {
    const ImageUser *user = wanted->user;
    AUTO_STRINGS variables = {};
    AUTO_STRINGS usual = {};
    base_add_variables(&usual, true);
    strings_set_variable(&variables, "PATH", strings_get_variable(&usual, "PATH"));
    strings_set_variable(&variables, "HOME", user ? user->home : "/root");
    sandbox_add_variables(job->sandbox, &variables);
    if (wanted->variables)
        strings_merge_variables(&variables, wanted->variables);
    Ids ids = user ? ids_of(user) : (Ids){};
    sandbox_set_user(job->sandbox, &ids);
    SandboxCommand command = {.argv = wanted->argv,
                              .variables = &variables,
                              .folder = wanted->folder ? wanted->folder : "/",
                              .output_max = UINT64_MAX,
                              .deadline = job->deadline,
                              .input = wanted->input ? wanted->input->data : nullptr,
                              .input_length = wanted->input ? wanted->input->length : 0,
                              .on_output = take_output,
                              .on_wake = take_events,
                              .context = job};
    CommandResult result;
    buffer_resize(&job->tail, 0);
    return sandbox_run(job->sandbox, &command, &result, error) &&
           (!(result.reply.exit_code || result.timed_out) ||
            fail_command(job, wanted->argv, &result, error));
}

/* It may be waiting for the very sandbox whose verifier waits for the builds to pause. */
static void note_waiting(const char *reason, void *context) {
    Job *job = context;
    if (job->has_waited)
        return;
    sandbox_print_wait(reason);
    build_end();
    job->has_waited = true;
}

static bool start(Job *job, Error *error) {
    const Strings *allow = job->builder->allow;
    if (!(job->site = site_load(error)) || !choose_limits(job, error) ||
        (job->spec.root && !site_check_root(job->site, error)))
        return false;
    if (allow && !access_check_hosts(job->site, allow, error))
        return false;
    AUTO_JSON *network = cJSON_CreateObject();
    if (allow && allow->count)
        json_set(network, "allow", json_new_strings(allow));
    SandboxSpec spec = job->spec;
    spec.name = "build";
    spec.connections[CONNECTION_NETWORK] = network;
    spec.on_wait = note_waiting;
    spec.context = job;
    job->sandbox = sandbox_start(&spec, error);
    while (job->has_waited && !build_begin())
        fiber_wait(clock_now() + SECOND / 10);
    return job->sandbox;
}

static bool work(Job *job, Error *error) {
    const Builder *builder = job->builder;
    if (!start(job, error))
        return false;
    job->deadline = clock_now() + job->time;
    for (size_t i = 0; i < builder->command_count; i++)
        if (!run_one(job, &builder->commands[i], error))
            return false;
    return sandbox_end_processes(job->sandbox, error) &&
           (job->keep(job->sandbox, job->context, error) ||
            fail_within(error, "can't keep what the commands changed"));
}

static void do_job(void *context) {
    Job *job = context;
    job->done = work(job, job->error);
    sandbox_close(&job->sandbox);
    buffer_free(&job->tail);
    buffer_free(&job->unprinted);
    strings_free(&job->notes);
}

bool builder_run(const SandboxSpec *spec, const Builder *builder, KeepChanges keep, void *context,
                 Error *error) {
    Job job = {.spec = *spec, .builder = builder, .keep = keep, .context = context, .error = error};
    gateway_run(do_job, &job);
    return job.done;
}

static bool write_changes(Sandbox *sandbox, void *file, Error *error) {
    return sandbox_diff_rootfs(sandbox, file, nullptr, error);
}

static bool run_on_image(Store *store, const Image *image, const Builder *builder, FILE *changes,
                         Error *error) {
    AUTO(layers_free) Layers layers = {};
    image_add_layers(image, &layers);
    SandboxSpec spec = {.root = true,
                        .workdir = "/",
                        .layers = &layers,
                        .on_image = true,
                        .owners = &image->owners};
    return store_commit(store, error) && builder_run(&spec, builder, write_changes, changes, error);
}

bool change_in_builder(const Image *image, const Builder *builder, uint64_t deadline,
                       MemTree *memtree, Error *error) {
    const Site *site = site_load(error);
    AUTO_FREE char *path = site ? memtree_scratch_path(memtree, error) : nullptr;
    if (!path)
        return false;
    AUTO_FCLOSE FILE *changes = fopen(path, "w+xe");
    if (!changes || unlink(path) < 0)
        return fail_errno(error, "can't write to your store");
    Builder timed = *builder;
    uint64_t now = clock_now();
    if (deadline != NEVER)
        timed.limits.of[TIME] =
            smaller(deadline > now + SECOND ? deadline - now : SECOND, site_trial_cap(site, TIME));
    if (now < deadline && run_on_image(memtree->store, image, &timed, changes, error)) {
        rewind(changes);
        return memtree_add_all(memtree, changes, error);
    }
    return clock_now() >= deadline && fail(error, "the build ran past its time limit of %s",
                                           format_duration(builder->limits.of[TIME]).text);
}
