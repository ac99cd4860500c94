/* The far end of an ssh connection (channel.h). It lasts as long as the connection; the worker that
 * it starts is in a session of its own. A run's copy is remote/ID in the user's store. */
#include "gateway/spending.h"
#include "run/remote/driver.h"
#include "run/remote/inputs.h"
#include "run/remote/keys.h"
#include "run/remote/status.h"
#include "run/remote/worker.h"
#include "store/transfer.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <signal.h>

#define FOLLOW_PAUSE (SECOND / 10)
#define ROWS_BETWEEN_STATUSES 200
#define STOP_PATIENCE (30 * SECOND)

typedef struct {
    Channel channel;
    const cJSON *request;
    char *folder;
    /* Locked by whoever works on the copy, whose process id it holds. */
    int lock;
} Service;

static bool is_worked_on(const Service *service) {
    struct flock probe = {.l_type = F_WRLCK};
    return service->lock >= 0 && fcntl(service->lock, F_OFD_GETLK, &probe) == 0 &&
           probe.l_type != F_UNLCK;
}

static bool name_holder(const Service *service, pid_t pid, Error *error) {
    return pwrite(service->lock, &pid, sizeof pid, 0) == sizeof pid ||
           fail_errno(error, "can't write to %s", service->folder);
}

/* Ends the present holder: a worker, or a server whose connection is dead. */
static bool take_lock(const Service *service, Error *error) {
    uint64_t deadline = clock_now() + STOP_PATIENCE;
    pid_t pid, told = 0;
    while (fcntl(service->lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0) {
        if (clock_now() > deadline + STOP_PATIENCE)
            return fail_errno(error, "the run's worker does not end");
        if (pread(service->lock, &pid, sizeof pid, 0) == sizeof pid && pid > 0 &&
            (pid != told || clock_now() > deadline))
            kill(told = pid, clock_now() > deadline ? SIGKILL : SIGTERM);
        fiber_wait(clock_now() + FOLLOW_PAUSE);
    }
    return name_holder(service, getpid(), error);
}

static bool consent(Service *service, Error *error) {
    return channel_send(&service->channel, cJSON_CreateObject(), error);
}

static bool tell_lacks(Service *service, Store *store, Error *error) {
    cJSON *reply = cJSON_CreateObject(), *lacks = cJSON_AddArrayToObject(reply, "lacks");
    JSON_EACH (name, json_get(service->request, "layers")) {
        Digest layer;
        bool has = cJSON_IsString(name) && digest_parse(name->valuestring, &layer) &&
                   store_has_layer(store, &layer);
        cJSON_AddItemToArray(lacks, cJSON_CreateBool(!has));
    }
    return channel_send(&service->channel, reply, error);
}

/* The worker inherits the lock as its standard input, so there is no moment when nobody holds it.
 */
static bool start_worker(Service *service, cJSON *order, Error *error) {
    AUTO_FREE char *round = round_path(service->folder, order, "");
    AUTO_FREE char *log = path_join(round, "0.log");
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    if (!folder_make_all(round, 0700, error) ||
        !order_write(&(Remote){.folder = service->folder, .order = order}, error))
        return false;
    AUTO_CLOSE int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    pid_t pid;
    if (output < 0 || !program)
        return fail_errno(error, "can't start a worker");
    keys_adopt(json_get(service->request, "variables"), true);
    Program worker = {
        .argv = ARGV(program, "worker", "share", service->folder, json_text(order, "round", "")),
        .folder = service->folder,
        .own_group = true};
    return process_start(&worker, (int[]){service->lock, output, output}, &pid, error) &&
           name_holder(service, pid, error);
}

/* So that the run's note lists it, and this machine's gc takes it with the run. */
static bool hold_copy(const Service *service, Store *store, Error *error) {
    Digest id;
    if (!store_open(store, error))
        return false;
    digest_parse(path_name(service->folder), &id);
    store_lease(store, "remote", &id);
    return true;
}

static bool start(Service *service, Error *error) {
    cJSON *order = json_get(service->request, "order");
    AUTO_FREE char *work = path_join(service->folder, "work");
    AUTO_STORE store = {0};
    AUTO_JSON *recorded = NULL;
    return order_is_valid(order, error) && order_check_machine(order, error) &&
           take_lock(service, error) && remove_tree(AT_FDCWD, work, error) &&
           hold_copy(service, &store, error) && tell_lacks(service, &store, error) &&
           channel_receive_tree(&service->channel, service->folder, error) &&
           layers_import(&store, service->channel.in, error) &&
           (recorded = run_folder_read_plan(service->folder, error)) &&
           inputs_keep(&store, recorded, error) &&
           spending_adopt(service->folder, json_get(service->request, "spent"), error) &&
           start_worker(service, order, error) && consent(service, error);
}

static bool send_row(Service *service, const cJSON *order, const Tail *tail, Error *error) {
    AUTO_FREE char *id = trial_id_format(tail->index, tail->total);
    AUTO_FREE char *name = path_join("trials", id);
    AUTO_FREE char *files = shard_path(service->folder, order, (Shard){0, 1}, name);
    fprintf(service->channel.out, "{\"row\":%.*s}\n", (int)tail->length - 1, tail->line);
    return channel_send_tree(&service->channel, files, ARGV("."), error);
}

/* `last` has what was sent before, which is left out. */
static void add_if_new(cJSON *message, cJSON *last, const char *key, cJSON *value) {
    if (value && !cJSON_Compare(value, json_get(last, key), true))
        json_set(message, key, cJSON_Duplicate(json_set(last, key, value), true));
    else
        cJSON_Delete(value);
}

static bool send_status(Service *service, const cJSON *order, cJSON *last, bool working,
                        Error *error) {
    AUTO_STRINGS spent = {0};
    if (!spending_read(service->folder, &spent, error))
        return false;
    cJSON *message = cJSON_CreateObject();
    json_set(message, "working", cJSON_CreateBool(working));
    add_if_new(message, last, "status", status_read(service->folder, order, (Shard){0, 1}));
    add_if_new(message, last, "spent", json_new_strings(&spent));
    return channel_send(&service->channel, message, error);
}

static bool send_end(Service *service, const char *how, Error *error) {
    cJSON *message = cJSON_CreateObject();
    json_set_text(message, "ended", how);
    return channel_send(&service->channel, message, error);
}

static char *cancel_mark(const Service *service) {
    return path_join(service->folder, "work/cancelled");
}

static bool follow(Service *service, Error *error) {
    AUTO_JSON *order = NULL;
    AUTO_JSON *last = cJSON_CreateObject();
    AUTO_FREE char *mark = cancel_mark(service);
    double known = json_number(service->request, "from", 0);
    if (!order_read(service->folder, &order, error))
        return false;
    if (!order ||
        !same_text(json_text(order, "round", ""), json_text(service->request, "round", "")))
        return send_end(service, access(mark, F_OK) == 0 ? "cancelled" : "unknown", error);
    for (uint64_t offset = 0, number = 0;;) {
        bool working = is_worked_on(service);
        AUTO_TAIL tail = tail_open_shard(service->folder, order, (Shard){0, 1}, offset);
        size_t sent = 0;
        while (sent < ROWS_BETWEEN_STATUSES && tail_next(&tail))
            if ((double)number++ >= known && ++sent && !send_row(service, order, &tail, error))
                return false;
        offset = tail.offset;
        if (!tail_check(&tail, error) || !send_status(service, order, last, working, error))
            return false;
        if (sent < ROWS_BETWEEN_STATUSES && !working)
            return send_end(service, access(mark, F_OK) == 0 ? "cancelled" : "done", error);
        if (sent < ROWS_BETWEEN_STATUSES)
            fiber_wait(clock_now() + FOLLOW_PAUSE);
    }
}

static bool cancel(Service *service, Error *error) {
    AUTO_FREE char *mark = cancel_mark(service);
    AUTO_FREE char *work = path_parent(mark);
    return folder_make_all(work, 0700, error) && file_replace(mark, "", 0, error) &&
           take_lock(service, error) && consent(service, error);
}

static bool forget(Service *service, Error *error) {
    return take_lock(service, error) && remove_tree(AT_FDCWD, service->folder, error) &&
           worker_forget(path_name(service->folder), error) && consent(service, error);
}

static bool serve_request(Service *service, const char *store, Error *error) {
    static const struct {
        const char *name;
        bool (*serve)(Service *service, Error *error);
    } requests[] = {{"start", start}, {"follow", follow}, {"cancel", cancel}, {"forget", forget}};
    const char *id = json_text(service->request, "run", "");
    if (!digest_parse(id, &(Digest){0}))
        return fail(error, "\"%s\" is not a run's id", id);
    AUTO_FREE char *folder = service->folder = format_text("%s/remote/%s", store, id);
    AUTO_FREE char *path = path_join(folder, "lock");
    if (!folder_make_all(folder, 0700, error))
        return false;
    AUTO_CLOSE int lock = service->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0)
        return fail_errno(error, "%s", path);
    for (size_t i = 0; i < LENGTH(requests); i++)
        if (same_text(requests[i].name, json_text(service->request, "do", "")))
            return requests[i].serve(service, error);
    return fail(error, "the request is unknown");
}

static char *find_store(Error *error) {
    AUTO_STORE store = {0};
    return store_open(&store, error) ? copy_text(store.path) : NULL;
}

bool worker_serve(Error *error) {
    Service service = {.channel = {.in = stdin, .out = stdout}};
    AUTO_FREE char *store = find_store(error);
    cJSON *greeting = cJSON_CreateObject();
    json_set_text(greeting, "trialbox", VERSION);
    json_set_text(greeting, store ? "location" : "error",
                  store ? site_load(error)->policy->location : error->text);
    if (!channel_send(&service.channel, greeting, error) || !store)
        return false;
    for (bool ok = true; ok;) {
        AUTO_JSON *request = channel_receive(&service.channel, error);
        if (!request)
            return feof(stdin);
        service.request = request;
        ok = serve_request(&service, store, error);
    }
    cJSON *refusal = cJSON_CreateObject();
    json_set_text(refusal, "error", error->text);
    channel_send(&service.channel, refusal, &(Error){0});
    /* The near end reads our answer only when it has sent all. */
    while (getc(stdin) != EOF)
        continue;
    return false;
}
