/* The server at the far end of an ssh connection (channel.h). It ends with the connection, but the
 * worker that it starts goes on. A run's copy is remote/ID in the user's store. */
#include "gateway/spending.h"
#include "run/remote/driver.h"
#include "run/remote/keys.h"
#include "run/remote/status.h"
#include "store/transfer.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <signal.h>

#define FOLLOW_PAUSE (SECOND / 10)
#define ROWS_BETWEEN_STATUSES 200
#define STOP_TIMEOUT (30 * SECOND)

typedef struct {
    Channel channel;
    const cJSON *request;
    char *folder;
    /* A file that is locked by the process that works on the copy, and holds that process's id. */
    int lock;
} Server;

static bool is_worked_on(const Server *server) {
    struct flock probe = {.l_type = F_WRLCK};
    return server->lock >= 0 && fcntl(server->lock, F_OFD_GETLK, &probe) == 0 &&
           probe.l_type != F_UNLCK;
}

static bool write_holder_pid(const Server *server, pid_t pid, Error *error) {
    return pwrite(server->lock, &pid, sizeof pid, 0) == sizeof pid ||
           fail_errno(error, "can't write to %s", server->folder);
}

/* Takes the lock by ending its holder, which is a worker or a server whose connection is dead:
 * first with SIGTERM, and after STOP_TIMEOUT with SIGKILL. */
static bool take_lock(const Server *server, Error *error) {
    uint64_t deadline = clock_now() + STOP_TIMEOUT;
    pid_t pid, signalled = 0;
    while (fcntl(server->lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0) {
        if (clock_now() > deadline + STOP_TIMEOUT)
            return fail_errno(error, "the run's worker does not end");
        if (pread(server->lock, &pid, sizeof pid, 0) == sizeof pid && pid > 0 &&
            (pid != signalled || clock_now() > deadline))
            kill(signalled = pid, clock_now() > deadline ? SIGKILL : SIGTERM);
        fiber_wait(clock_now() + FOLLOW_PAUSE);
    }
    return write_holder_pid(server, getpid(), error);
}

static bool send_ack(Server *server, Error *error) {
    return channel_send(&server->channel, cJSON_CreateObject(), error);
}

static bool send_missing_layers(Server *server, Store *store, Error *error) {
    cJSON *reply = cJSON_CreateObject(), *missing = cJSON_AddArrayToObject(reply, "lacks");
    JSON_EACH (name, json_get(server->request, "layers")) {
        Digest layer;
        bool has = cJSON_IsString(name) && digest_parse(name->valuestring, &layer) &&
                   store_has_layer(store, &layer);
        cJSON_AddItemToArray(missing, cJSON_CreateBool(!has));
    }
    return channel_send(&server->channel, reply, error);
}

/* The worker inherits the lock as its standard input, so the lock is never free in between. */
static bool start_worker(Server *server, cJSON *job_spec, Error *error) {
    AUTO_FREE char *round = round_path(server->folder, job_spec, "");
    AUTO_FREE char *log = path_join(round, "0.log");
    AUTO_FREE char *program = realpath("/proc/self/exe", nullptr);
    if (!folder_make_all(round, 0700, error) ||
        !job_spec_write(&(Remote){.folder = server->folder, .job_spec = job_spec}, error))
        return false;
    AUTO_CLOSE int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    pid_t pid;
    if (output < 0 || !program)
        return fail_errno(error, "can't start a worker");
    keys_set_environment(json_get(server->request, "variables"), true);
    Program worker = {
        .argv = ARGV(program, "worker", "share", server->folder, json_text(job_spec, "round", "")),
        .folder = server->folder,
        .own_group = true};
    return process_start(&worker, (int[]){server->lock, output, output}, &pid, error) &&
           write_holder_pid(server, pid, error);
}

/* The lease puts the copy in the run's gc root, so this machine's gc removes it with the run. */
static bool lease_copy(const Server *server, Store *store, Error *error) {
    Digest id;
    if (!store_open(store, error))
        return false;
    digest_parse(path_name(server->folder), &id);
    store_lease(store, "remote", &id);
    return true;
}

static bool start(Server *server, Error *error) {
    cJSON *job_spec = json_get(server->request, "order");
    AUTO_FREE char *work = path_join(server->folder, "work");
    AUTO_STORE store = {};
    AUTO_JSON *recorded = nullptr;
    return job_spec_is_valid(job_spec, error) && job_spec_check_machine(job_spec, error) &&
           take_lock(server, error) && remove_tree(AT_FDCWD, work, error) &&
           lease_copy(server, &store, error) && send_missing_layers(server, &store, error) &&
           channel_receive_tree(&server->channel, server->folder, error) &&
           layers_import(&store, server->channel.in, error) &&
           (recorded = run_folder_read_plan(server->folder, error)) &&
           inputs_keep(&store, recorded, error) &&
           spending_adopt(server->folder, json_get(server->request, "spent"), error) &&
           start_worker(server, job_spec, error) && send_ack(server, error);
}

static bool send_row(Server *server, const cJSON *job_spec, const Tail *tail, Error *error) {
    AUTO_FREE char *id = job_spec_trial_id(job_spec, tail->index);
    AUTO_FREE char *name = path_join("trials", id);
    AUTO_FREE char *files = shard_path(server->folder, job_spec, (Shard){0, 1}, name);
    fprintf(server->channel.out, "{\"row\":%.*s}\n", (int)tail->length - 1, tail->line);
    return channel_send_tree(&server->channel, files, ARGV("."), error);
}

/* Takes ownership of `value`, and adds it unless `last` shows that it was sent before. */
static void add_if_new(cJSON *message, cJSON *last, const char *key, cJSON *value) {
    if (value && !cJSON_Compare(value, json_get(last, key), true))
        json_set(message, key, cJSON_Duplicate(json_set(last, key, value), true));
    else
        cJSON_Delete(value);
}

static bool send_status(Server *server, const cJSON *job_spec, cJSON *last, bool working,
                        Error *error) {
    AUTO_STRINGS spent = {};
    if (!spending_read(server->folder, &spent, error))
        return false;
    cJSON *message = cJSON_CreateObject();
    json_set(message, "working", cJSON_CreateBool(working));
    add_if_new(message, last, "status", status_read(server->folder, job_spec, (Shard){0, 1}));
    add_if_new(message, last, "spent", json_new_strings(&spent));
    return channel_send(&server->channel, message, error);
}

static bool send_end(Server *server, const char *how, Error *error) {
    cJSON *message = cJSON_CreateObject();
    json_set_text(message, "ended", how);
    return channel_send(&server->channel, message, error);
}

static char *cancel_mark(const Server *server) {
    return path_join(server->folder, "work/cancelled");
}

static bool follow(Server *server, Error *error) {
    AUTO_JSON *job_spec = nullptr;
    AUTO_JSON *last = cJSON_CreateObject();
    AUTO_FREE char *mark = cancel_mark(server);
    double known = json_number(server->request, "from", 0);
    if (!job_spec_read(server->folder, &job_spec, error))
        return false;
    if (!job_spec ||
        !same_text(json_text(job_spec, "round", ""), json_text(server->request, "round", "")))
        return send_end(server, access(mark, F_OK) == 0 ? "cancelled" : "unknown", error);
    for (uint64_t offset = 0, number = 0;;) {
        bool working = is_worked_on(server);
        AUTO_TAIL tail = tail_open_shard(server->folder, job_spec, (Shard){0, 1}, offset);
        size_t sent = 0;
        while (sent < ROWS_BETWEEN_STATUSES && tail_next(&tail))
            if ((double)number++ >= known && ++sent && !send_row(server, job_spec, &tail, error))
                return false;
        offset = tail.offset;
        if (!tail_check(&tail, error) || !send_status(server, job_spec, last, working, error))
            return false;
        if (sent < ROWS_BETWEEN_STATUSES && !working)
            return send_end(server, access(mark, F_OK) == 0 ? "cancelled" : "done", error);
        if (sent < ROWS_BETWEEN_STATUSES)
            fiber_wait(clock_now() + FOLLOW_PAUSE);
    }
}

static bool cancel(Server *server, Error *error) {
    AUTO_FREE char *mark = cancel_mark(server);
    AUTO_FREE char *work = path_parent(mark);
    return folder_make_all(work, 0700, error) && file_replace(mark, "", 0, error) &&
           take_lock(server, error) && send_ack(server, error);
}

static bool delete_copy(Server *server, Error *error) {
    return take_lock(server, error) && remove_tree(AT_FDCWD, server->folder, error) &&
           worker_delete_copy(path_name(server->folder), error) && send_ack(server, error);
}

static bool serve_request(Server *server, const char *store, Error *error) {
    static const struct {
        const char *name;
        bool (*serve)(Server *server, Error *error);
    } requests[] = {
        {"start", start}, {"follow", follow}, {"cancel", cancel}, {"forget", delete_copy}};
    const char *id = json_text(server->request, "run", "");
    if (!digest_parse(id, &(Digest){}))
        return fail(error, "\"%s\" is not a run's id", id);
    AUTO_FREE char *folder = server->folder = format_text("%s/remote/%s", store, id);
    AUTO_FREE char *path = path_join(folder, "lock");
    if (!folder_make_all(folder, 0700, error))
        return false;
    AUTO_CLOSE int lock = server->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0)
        return fail_errno(error, "%s", path);
    for (size_t i = 0; i < LENGTH(requests); i++)
        if (same_text(requests[i].name, json_text(server->request, "do", "")))
            return requests[i].serve(server, error);
    return fail(error, "the request is unknown");
}

bool worker_serve(Error *error) {
    Server server = {.channel = {.in = stdin, .out = stdout}};
    AUTO_STORE own = {};
    const char *store = store_open(&own, error) ? own.path : nullptr;
    cJSON *greeting = cJSON_CreateObject();
    json_set_text(greeting, "trialbox", VERSION);
    json_set_text(greeting, store ? "location" : "error",
                  store ? site_load(error)->policy->location : error->text);
    if (!channel_send(&server.channel, greeting, error) || !store)
        return false;
    for (bool ok = true; ok;) {
        AUTO_JSON *request = channel_receive(&server.channel, error);
        if (!request)
            return feof(stdin);
        server.request = request;
        ok = serve_request(&server, store, error);
    }
    cJSON *refusal = cJSON_CreateObject();
    json_set_text(refusal, "error", error->text);
    channel_send(&server.channel, refusal, IGNORED);
    /* The client reads our answer only after it has sent everything, so the rest is drained. */
    while (getc(stdin) != EOF)
        continue;
    return false;
}
