#include "cli/follow.h"

#include "results/output/output.h"
#include "results/writer.h"
#include "units.h"
#include "util/fiber.h"
#include "util/text.h"

#define PAUSE 100
/* A run that was started together with this command may not have its folder yet. */
#define FOLDER_WAIT (5 * SECOND)
/* The journal is read again at most this often, and for at most a tenth of the time. */
#define JOURNAL_PAUSE (SECOND / 2)
#define BATCH_SIZE MIB

typedef struct {
    const char *folder, *id;
    Results results;
    uint64_t index;
    FILE *steps; /* of the attempt that is being printed, wherever that is moved */
} Following;

static void following_free(Following *following) {
    results_close(&following->results);
    close_file(&following->steps);
}

/* `news` is a trialbox.TrialNews of formats/lib/show.lua. */
static bool print_news(const cJSON *news, Error *error) {
    OutputRequest request = {
        .built_in = "show", .command = "show", .format = "news", .input = news};
    return output_print(&(Dataset){}, &request, error) &&
           (fflush(stdout) == 0 || fail_errno(error, "can't write"));
}

/* A line that is still being written is left for the next time. */
static bool print_new_steps(FILE *steps, Error *error) {
    AUTO_FREE char *line = nullptr;
    size_t capacity = 0;
    for (uint64_t size = BATCH_SIZE; steps && size >= BATCH_SIZE;) {
        AUTO_JSON *news = cJSON_CreateObject();
        ssize_t length = 0;
        for (size = 0; size < BATCH_SIZE && (length = getline(&line, &capacity, steps)) > 0 &&
                       line[length - 1] == '\n';
             size += (uint64_t)length)
            cJSON_AddItemToArray(json_list_at(news, "steps"), json_new_text(line, (size_t)length));
        if (size < BATCH_SIZE)
            fseeko(steps, length > 0 ? -length : 0, SEEK_CUR);
        if (size && !print_news(news, error))
            return false;
    }
    return true;
}

static bool is_same_file(FILE *one, FILE *other) {
    struct stat a, b;
    return fstat(fileno(one), &a) == 0 && fstat(fileno(other), &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool print_start(const TrialFolder *folder, bool again, Error *error) {
    AUTO_FCLOSE FILE *prompt = nullptr;
    AUTO_BUFFER text = {};
    AUTO_JSON *news = cJSON_CreateObject();
    uint64_t size;
    if (!trial_file_open(folder, "prompt", &prompt, &size, error) ||
        (prompt && !file_read_descriptor(fileno(prompt), size, &text, error)))
        return false;
    json_set(news, "prompt", json_new_text(buffer_text(&text), text.length));
    json_set(news, "again", cJSON_CreateBool(again));
    return print_news(news, error);
}

/* Another file in the place of the one that is held is that of a new attempt. */
static bool catch_up(Following *following, const TrialFolder *folder, Error *error) {
    AUTO_FCLOSE FILE *steps = nullptr;
    if (!trial_file_open(folder, "steps.jsonl", &steps, &(uint64_t){}, error) ||
        !print_new_steps(following->steps, error))
        return false;
    bool again = following->steps;
    if (!steps || (again && is_same_file(steps, following->steps)))
        return true;
    close_file(&following->steps);
    following->steps = steps;
    steps = nullptr;
    return print_start(folder, again, error) && print_new_steps(following->steps, error);
}

static bool read_journal(Following *following, Error *error) {
    results_close(&following->results);
    return results_open_unchecked(following->folder, &following->results, error) &&
           (results_find(&following->results, following->id, &following->index, error) ||
            trial_id_parse(following->id, following->results.total, &following->index));
}

static void await_run(const char *folder) {
    AUTO_FREE char *path = path_join(folder, "run.json");
    uint64_t deadline = clock_now() + FOLDER_WAIT;
    while (access(path, F_OK) < 0 && errno == ENOENT &&
           (clock_now() < deadline || writer_is_open(folder)))
        fiber_wait(clock_now() + PAUSE);
}

/* While a trial is run again, the row that it has is that of an earlier attempt. */
static bool has_ended(const Following *following, bool is_running) {
    const Results *results = &following->results;
    if (!results->places[following->index].length)
        return false;
    return !results_runs_again(results, following->index) || (!is_running && !following->steps);
}

static bool print_last_steps(Following *following, Error *error) {
    AUTO(trial_folder_close) TrialFolder folder = {.fd = -1};
    return trial_folder_open(&following->results, following->index, &folder, error) &&
           catch_up(following, &folder, error) &&
           (following->steps || print_start(&folder, false, error));
}

static bool print_steps_until(Following *following, uint64_t deadline, Error *error) {
    for (;; fiber_wait(clock_now() + PAUSE)) {
        AUTO(trial_folder_close) TrialFolder folder = {.fd = -1};
        if (!trial_folder_open_unfinished(&following->results, following->index, &folder, error) ||
            !catch_up(following, &folder, error))
            return false;
        if (clock_now() >= deadline)
            return true;
    }
}

bool follow_trial(const char *folder, const char *id, Error *error) {
    AUTO(following_free) Following following = {.folder = folder, .id = id};
    await_run(folder);
    for (bool told = false;; told = true) {
        /* Asked before the journal is read, so that a run which ends between the two is whole. */
        bool is_running = writer_is_open(folder);
        uint64_t began = clock_now();
        if (!read_journal(&following, error))
            return false;
        is_running = is_running || following.results.job_spec || writer_is_open(folder);
        if (has_ended(&following, is_running))
            return print_last_steps(&following, error);
        if (!told && following.results.job_spec)
            text_print(stderr,
                       "trialbox: %s runs on other machines; over ssh its trials come "
                       "only as `trialbox run` or `watch` brings them back\n",
                       folder);
        uint64_t pause = is_running ? larger(JOURNAL_PAUSE, 10 * (clock_now() - began)) : 0;
        if (!print_steps_until(&following, clock_now() + pause, error))
            return false;
        if (!is_running)
            return fail(error,
                        "the run has stopped before trial %s ended; `trialbox resume %s` runs it",
                        id, folder);
    }
}
