/* Runs the helper and reads its lines. Once the sandbox is up, that process drops its privilege and
 * stays as the keeper (helper/keeper.c), which reports usage and ends the sandbox. */
#include "sandbox/etc_layer.h"
#include "sandbox/internal.h"
#include "store/parent.h"
#include "util/files.h"
#include "util/process.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

static void add_request(Strings *argv, const SandboxSpec *spec, int store, const Digest *etc) {
    Amounts limits = spec->limits;
    /* Files in memory count against its limit. A full tmpfs must leave room to report that. */
    if (spec->memory_scratch)
        limits.of[DISK] = smaller(limits.of[DISK], limits.of[MEMORY] / 4 * 3);
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++)
        strings_take(argv,
                     format_text("%s=%" PRIu64, resource_names[resource], limits.of[resource]));
    if (!same_text(spec->workdir, "/"))
        strings_take(argv, format_text("workdir=%s", spec->workdir));
    if (!spec->on_image)
        strings_add(argv, "system=1");
    if (spec->owner) {
        strings_take(argv, format_text("uid=%u", spec->owner->uid));
        strings_take(argv, format_text("gid=%u", spec->owner->gid));
    }
    if (spec->memory_scratch)
        strings_add(argv, "scratch=memory");
    if (spec->root)
        strings_add(argv, "root=1");
    for (size_t i = spec->layers->count; i-- > 0;) {
        const struct Layer *layer = &spec->layers->items[i];
        if (i == 0)
            strings_take(argv, format_text("base=%s", etc->hex));
        AUTO_FREE char *word = format_text("%s=%s", layer_kind_names[layer->kind], layer->name.hex);
        if (!strings_contain(argv, word)) /* an overlay takes each layer only once */
            strings_add(argv, word);
        Digest parent;
        if (spec->on_image && layer->kind == LAYER_BASE &&
            layer_parent(store, &layer->name, &parent))
            strings_take(argv, format_text("base=%s", parent.hex));
    }
    for (size_t i = 0; spec->shared && i < spec->shared->count; i++)
        strings_take(argv, format_text("shared=%s", spec->shared->items[i]));
    for (size_t i = 0; i < spec->volumes.count; i++) {
        const Volume *volume = &spec->volumes.items[i];
        strings_take(argv, format_text("volume=%s/%s%s", volume->read_only ? "ro" : "rw",
                                       volume->name, volume->path));
    }
}

static bool spawn(Sandbox *sandbox, const SandboxSpec *spec, Error *error) {
    int init[2], keeper[2];
    const Digest *etc = etc_layer(spec->on_image, error);
    const Site *site = etc ? site_load(error) : nullptr;
    if (!site)
        return false;
    AUTO_FREE char *path = store_path_of(site->policy, getuid());
    AUTO_CLOSE int store = open(path, O_PATH | O_CLOEXEC);
    if (store < 0)
        return fail_errno(error, "can't open your store %s", path);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, init) < 0)
        return fail_errno(error, "can't make a socket");
    sandbox->init_socket = init[0];
    AUTO_CLOSE int init_end = init[1];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, keeper) < 0)
        return fail_errno(error, "can't make a socket");
    sandbox->keeper_socket = keeper[0];
    AUTO_CLOSE int keeper_end = keeper[1];
    AUTO_STRINGS argv = {};
    strings_add_each(&argv, ARGV(HELPER_PATH, "start"));
    add_request(&argv, spec, store, etc);
    if (sandbox->address)
        strings_take(&argv, format_text("network=%u", sandbox->address));
    if (spec->volumes.count && *sandbox->volume_loop)
        strings_take(&argv, format_text("loop=%s", sandbox->volume_loop));
    Program program = {.argv = (const char *const *)argv.items, .environment = (char *[]){nullptr}};
    return process_start(&program, (int[]){init_end, keeper_end, keeper_end}, &sandbox->keeper,
                         error);
}

/* False at the end, or when the keeper stays silent. */
static bool read_line(Sandbox *sandbox, Buffer *line) {
    Buffer *unread = &sandbox->from_keeper;
    const char *end;
    for (uint64_t deadline = clock_now() + REQUEST_TIMEOUT;
         !(end = strchr(buffer_text(unread), '\n'));) {
        fiber_poll(&(struct pollfd){sandbox->keeper_socket, POLLIN, 0}, 1, deadline);
        ssize_t count =
            recv(sandbox->keeper_socket, buffer_reserve(unread, 1024), 1024, MSG_DONTWAIT);
        if (count > 0)
            buffer_resize(unread, unread->length + (size_t)count);
        else if (count == 0 || errno != EAGAIN || clock_now() >= deadline)
            return false;
    }
    buffer_resize(line, 0);
    buffer_add(line, unread->data, (size_t)(end - unread->data));
    buffer_drop_front(unread, line->length + 1);
    return true;
}

static void describe_shortage(const char *reason, Error *error) {
    static const char *const phrases[][2] = {
        {"site drain", "the site to end its maintenance"},
        {"site ids", "a free block of ids on this site"},
        {"site space", "free space on this site's disk"},
        {"total ", "room within your total of "},
        {"pool ", "room within your group's pool of "},
        {"site ", "room within the site's total of "},
    };
    size_t i = 0;
    while (i + 1 < LENGTH(phrases) && !starts_with(reason, phrases[i][0]))
        i++;
    error_set(error, "%s%s", phrases[i][1], reason + strnlen(reason, strlen(phrases[i][0])));
}

static CallOutcome call_helper(Sandbox *sandbox, const SandboxSpec *spec, Error *error) {
    AUTO_BUFFER line = {};
    uint64_t slot;
    if (!spawn(sandbox, spec, error))
        return CALL_FAILED;
    if (!read_line(sandbox, &line) || same_text(line.data, "ended"))
        return fail_as(CALL_FAILED, error,
                       "the sandbox ended while it was being set up; is its memory limit too low?");
    if (starts_with(line.data, "busy ")) {
        describe_shortage(line.data + strlen("busy "), error);
        /* The space that a group lacks may be held by no other sandbox than its own. */
        error->code = sandbox->in_group && same_text(line.data, "busy site space") ? ENOSPC : 0;
        return CALL_BUSY;
    }
    if (!starts_with(line.data, "slot ") || !parse_count(line.data + strlen("slot "), &slot))
        return fail_as(CALL_FAILED, error, "%s", line.data);
    cpus_take(&sandbox->cpus, spec->limits.of[CPUS], slot);
    return CALL_STARTED;
}

/* The free space on the store's disk: now, and the most that there has been. */
static bool measure_space(uint64_t *free_now, uint64_t *most_free) {
    static uint64_t most;
    const Site *site = site_load(IGNORED);
    struct statvfs space;
    if (!site || statvfs(site->policy->store, &space) < 0)
        return false;
    *free_now = space.f_bavail * space.f_frsize;
    *most_free = most = larger(*free_now, most);
    return true;
}

/* Whether the store's disk lacks the room for this scratch, which it had earlier. */
static bool has_filled_up(const SandboxSpec *spec) {
    uint64_t free_now, most_free, wanted = spec->limits.of[DISK];
    return !spec->memory_scratch && measure_space(&free_now, &most_free) && free_now < wanted &&
           wanted <= most_free;
}

/* The helper sees one sandbox at a time, and would answer "busy" for ever. */
bool keeper_check_group(const SandboxSpec *specs, size_t count, Error *error) {
    const Site *site = site_load(error);
    Amounts sum = {};
    if (!site)
        return false;
    for (size_t i = 0; i < count; i++)
        for (Resource resource = MEMORY; resource < TIME; resource++)
            if (resource != DISK || !specs[i].memory_scratch)
                sum.of[resource] += specs[i].limits.of[resource];
    uint64_t most = smaller(site_total_cap(site, TRIALS), site->policy->blocks - 1);
    if (count > most)
        return fail(error, "it needs %zu sandboxes at once, and here you may have %" PRIu64, count,
                    most);
    for (Resource resource = MEMORY; resource < TIME; resource++)
        if (sum.of[resource] > site_total_cap(site, resource))
            return fail(error, "its sandboxes' %s comes to %s, and here you may have %s at once",
                        resource_names[resource], amount_format(resource, sum.of[resource]).text,
                        amount_format(resource, site_total_cap(site, resource)).text);
    uint64_t free_now, most_free;
    return !measure_space(&free_now, &most_free) || sum.of[DISK] <= most_free ||
           fail(error, "%s has less free space than the %s of its sandboxes' disk limits",
                site->policy->store, format_size(sum.of[DISK]).text);
}

/* The helper has a start wait for room that other trials hold, and refuses it if the disk is too
 * full by itself. That is right for a limit that never fitted. A disk that has filled up since is
 * waited for too. It may fill or empty during the call, so it is looked at before and after. */
CallOutcome keeper_call(Sandbox *sandbox, const SandboxSpec *spec, Error *error) {
    bool was_full = has_filled_up(spec);
    CallOutcome outcome = call_helper(sandbox, spec, error);
    if (outcome != CALL_FAILED || !sandbox->keeper || !(was_full || has_filled_up(spec)))
        return outcome;
    describe_shortage("site space", error);
    error->code = ENOSPC;
    return CALL_BUSY;
}

static void read_counter(const char *line, Usage *usage) {
    static const struct {
        const char *file, *key;
        enum { PEAK, OOM_KILLS, FORKS, NANOSECONDS, MICROSECONDS } what;
    } counters[] = {
        {"memory.max_usage_in_bytes ", " ", PEAK},
        {"memory.peak ", " ", PEAK},
        {"memory.oom_control ", " oom_kill ", OOM_KILLS},
        {"memory.events ", " oom_kill ", OOM_KILLS},
        {"cpuacct.usage ", " ", NANOSECONDS},
        {"cpu.stat ", " usage_usec ", MICROSECONDS},
        {"pids.events ", " max ", FORKS},
    };
    uint64_t *counts[] = {&usage->peak_memory, &usage->oom_kills, &usage->refused_forks};
    for (size_t i = 0; i < LENGTH(counters); i++) {
        const char *key =
            starts_with(line, counters[i].file) ? strstr(line, counters[i].key) : nullptr;
        if (!key)
            continue;
        uint64_t value = strtoull(key + strlen(counters[i].key), nullptr, 10);
        if (counters[i].what < LENGTH(counts))
            *counts[counters[i].what] = value;
        else
            usage->cpu_seconds = (double)value / (counters[i].what == NANOSECONDS ? 1e9 : 1e6);
    }
}

/* A scratch in memory has no device, and so a major of 0. */
char *keeper_find_scratch(Sandbox *sandbox, Error *error) {
    AUTO_BUFFER answer = {};
    dev_t device = 0;
    if (!transfer_scratch_device(sandbox, &answer, error))
        return nullptr;
    memcpy(&device, buffer_text(&answer), answer.length);
    AUTO_FREE char *link = format_text("/sys/dev/block/%u:%u", major(device), minor(device));
    AUTO_FREE char *loop = major(device) ? realpath(link, nullptr) : nullptr;
    return copy_text(loop ? path_name(loop) : "");
}

/* Init finds lost writes of files' contents (init/space.c). Those of the file system's own records
 * show only in its count of errors. */
bool sandbox_check_scratch(Sandbox *sandbox, Error *error) {
    AUTO_BUFFER count = {};
    Error failure;
    AUTO_FREE char *loop = keeper_find_scratch(sandbox, &failure);
    if (!loop)
        return failure.code != ERROR_MACHINE || fail_code(error, ERROR_MACHINE, WRITES_LOST_TEXT);
    AUTO_FREE char *path = format_text("/sys/fs/ext4/%s/errors_count", loop);
    return !*loop || !file_read(path, KIB, &count, IGNORED) ||
           same_text(buffer_text(&count), "0\n") ||
           fail_code(error, ERROR_MACHINE, WRITES_LOST_TEXT);
}

bool sandbox_measure(Sandbox *sandbox, Usage *usage, Error *error) {
    AUTO_BUFFER line = {};
    sandbox = sandbox->whole ? sandbox->whole : sandbox;
    while (sandbox->measuring)
        fiber_wait(clock_now() + 1);
    sandbox->measuring = true;
    bool counted = sandbox->ended;
    if (sandbox->lost)
        shutdown(sandbox->keeper_socket, SHUT_WR);
    else
        send(sandbox->keeper_socket, "?", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    while (!counted && read_line(sandbox, &line)) {
        sandbox->ended = sandbox->ended || same_text(line.data, "ended");
        counted = same_text(line.data, "counted");
        read_counter(line.data, &sandbox->usage);
    }
    sandbox->measuring = false;
    *usage = sandbox->usage;
    return counted || fail(error, "the sandbox's keeper was killed");
}
