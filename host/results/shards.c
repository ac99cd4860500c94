#include "results/shards.h"

#include "results/results.h"
#include "units.h"
#include "util/files.h"
#include "util/text.h"

#define JSON_SIZE_MAX (256 * MIB)

/* Opening a folder has the client ask the server about it, and so drop names that it thought
 * absent.
 */
int open_fresh(const char *path) {
    AUTO_FREE char *parent = path_parent(path);
    int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    int fd = openat(folder, path_name(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int failure = errno;
    close(folder);
    errno = failure;
    return fd;
}

static bool is_gone(int failure) {
    return failure == ENOENT || failure == ESTALE;
}

/* A file that is replaced while it is read goes stale on NFS. */
bool json_read_fresh(const char *path, cJSON **json, Error *error) {
    *json = nullptr;
    for (int tries = 0; tries < 3; tries++) {
        AUTO_CLOSE int fd = open_fresh(path);
        AUTO_BUFFER text = {};
        if (fd < 0)
            return is_gone(errno) || fail_errno(error, "%s", path);
        if (file_read_descriptor(fd, JSON_SIZE_MAX, &text, error)) {
            *json = json_parse(buffer_text(&text), text.length, error);
            break;
        }
    }
    return *json || fail_within(error, "%s", path);
}

bool job_spec_is_valid(const cJSON *job_spec, Error *error) {
    const char *round = json_text(job_spec, "round", "");
    double shard_count = json_number(job_spec, "shares", 0),
           total = json_number(job_spec, "total", 0);
    return (*round && !round[strspn(round, "0123456789abcdef")] && shard_count >= 1 &&
            shard_count <= SHARDS_MAX && total >= 1 && total <= RESULTS_TRIALS_MAX) ||
           fail(error, "the order is damaged");
}

bool job_spec_read(const char *run_folder, cJSON **job_spec, Error *error) {
    AUTO_FREE char *path = path_join(run_folder, JOB_SPEC_FILE);
    AUTO_FREE char *work = path_parent(path);
    AUTO_CLOSE int refreshed = open_fresh(work);
    if (!json_read_fresh(path, job_spec, error))
        return false;
    if (!*job_spec || job_spec_is_valid(*job_spec, error))
        return true;
    json_free(job_spec);
    return fail_within(error, "%s", path);
}

char *job_spec_trial_id(const cJSON *job_spec, uint64_t index) {
    return trial_id_format(
        index, json_count(job_spec, json_get(job_spec, "first_total") ? "first_total" : "total"));
}

char *round_path(const char *run_folder, const cJSON *job_spec, const char *name) {
    return format_text("%s/work/%s%s%s", run_folder, json_text(job_spec, "round", ""),
                       *name ? "/" : "", name);
}

char *shard_path(const char *run_folder, const cJSON *job_spec, Shard shard, const char *name) {
    AUTO_FREE char *own =
        format_text("%u.%u%s%s", shard.shard_index, shard.attempt, *name ? "/" : "", name);
    return round_path(run_folder, job_spec, own);
}

static int compare_shards(const void *left, const void *right) {
    const Shard *a = left, *b = right;
    return a->shard_index != b->shard_index
               ? (a->shard_index > b->shard_index) - (a->shard_index < b->shard_index)
               : (a->attempt > b->attempt) - (a->attempt < b->attempt);
}

bool shards_list(const char *run_folder, const cJSON *job_spec, Shards *shards, Error *error) {
    AUTO_FREE char *path = round_path(run_folder, job_spec, "");
    AUTO_CLOSE int folder = open_fresh(path);
    AUTO_STRINGS names = {};
    if (folder < 0)
        return is_gone(errno) || fail_errno(error, "%s", path);
    if (!folder_list(folder, &names, error))
        return is_gone(errno) || fail_within(error, "%s", path);
    for (size_t i = 0; i < names.count; i++) {
        char *attempt = names.items[i], *shard_index = strsep(&attempt, ".");
        uint64_t numbers[2];
        if (attempt && parse_count(shard_index, &numbers[0]) && parse_count(attempt, &numbers[1]) &&
            (double)numbers[0] < json_number(job_spec, "shares", 0) && numbers[1] < UINT32_MAX)
            *APPEND(shards->items, shards->count) =
                (Shard){(uint32_t)numbers[0], (uint32_t)numbers[1]};
    }
    if (shards->count)
        qsort(shards->items, shards->count, sizeof(Shard), compare_shards);
    return true;
}

void shards_free(Shards *shards) {
    free(shards->items);
    *shards = (Shards){};
}

bool row_is_valid(const cJSON *row, uint64_t total, uint64_t *index) {
    return is_one_of(json_text(row, "status", ""), STATUS_NAMES) &&
           trial_id_parse(json_text(row, "id", ""), total, index);
}

Tail tail_open(const char *path, uint64_t offset, uint64_t total) {
    Tail tail = {.total = total, .offset = offset};
    int fd = open_fresh(path);
    if (fd >= 0 && lseek(fd, (off_t)offset, SEEK_SET) >= 0 && (tail.file = fdopen(fd, "r")))
        return tail;
    tail.failure = errno;
    close_descriptor(&fd);
    return tail;
}

Tail tail_open_shard(const char *run_folder, const cJSON *job_spec, Shard shard, uint64_t offset) {
    AUTO_FREE char *path = shard_path(run_folder, job_spec, shard, "journal.jsonl");
    return tail_open(path, offset, json_count(job_spec, "total"));
}

bool tail_next_line(Tail *tail) {
    ssize_t length = tail->file ? getline(&tail->line, &tail->capacity, tail->file) : -1;
    if (tail->file && ferror(tail->file))
        tail->failure = errno;
    tail->length = length > 0 && tail->line[length - 1] == '\n' ? (size_t)length : 0;
    return tail->length;
}

bool tail_next(Tail *tail) {
    json_free(&tail->row);
    if (!tail_next_line(tail) || tail->length > ROW_SIZE_MAX ||
        !(tail->row = json_parse(tail->line, tail->length - 1, IGNORED)) ||
        !row_is_valid(tail->row, tail->total, &tail->index))
        return false;
    tail->offset += tail->length;
    return true;
}

bool tail_check(const Tail *tail, Error *error) {
    return !tail->failure || is_gone(tail->failure) ||
           fail(error, "can't read a journal: %s", strerror(tail->failure));
}

void tail_close(Tail *tail) {
    close_file(&tail->file);
    free(tail->line);
    json_free(&tail->row);
}
