/* The progress display of a run that other processes are running, drawn from its folder alone. */
#include "run/remote/driver.h"
#include "run/remote/status.h"
#include "util/fiber.h"
#include "util/files.h"

#include <signal.h>

#define POLL_PAUSE (SECOND / 5)
/* Reading the shards takes at most a fifth of the time. */
#define READING_TIME_DIVISOR 5
#define DRIFT_SHOWN 100

typedef struct {
    uint32_t attempt;
    uint64_t offset;
    cJSON *status;
} ShardProgress;

typedef struct {
    Remote *remote;
    Display *display;
    uint8_t *shown; /* for each trial */
    uint64_t offset, next_reading;
    char *round;
    ShardProgress *shards;
    size_t shard_count;
    StringMap drift; /* the set of the lines that have been shown */
} Watch;

static volatile sig_atomic_t caught_signal;

static void catch_signal(int number) {
    caught_signal = number;
}

static void clear_round(Watch *watch) {
    for (size_t i = 0; i < watch->shard_count; i++)
        json_free(&watch->shards[i].status);
    free(watch->shards);
    free(watch->round);
    watch->shards = nullptr;
    watch->round = nullptr;
    watch->shard_count = watch->display->line_count = 0;
}

static void watch_free(Watch *watch) {
    clear_round(watch);
    free(watch->shown);
    map_free(&watch->drift);
}

/* Counts the rows so far, but for those that the round is to replace. */
static bool count_rows(Watch *watch, Error *error) {
    AUTO_RESULTS results = {};
    AUTO(row_free) Row row = {};
    if (!results_open(watch->remote->folder, &results, error))
        return false;
    if (results.job_spec && json_number(results.job_spec, "total", 0) != (double)results.total)
        return fail(error, "%s/" JOB_SPEC_FILE " belongs to another run", results.folder);
    AUTO_FREE uint8_t *ordered =
        results.job_spec ? job_spec_trials(results.job_spec, ALL_SHARDS) : nullptr;
    free(watch->shown);
    watch->shown = allocate(results.total + 1, 1);
    watch->offset = results.journal_size;
    watch->display->total = results.total;
    watch->display->counts = (Counts){};
    RESULTS_EACH(index, &results) {
        if (ordered && ordered[index] && results_predates_round(&results, index))
            continue;
        if (!results_read(&results, index, &row, error))
            return false;
        watch->shown[index] = true;
        counts_add(&watch->display->counts, row.json);
    }
    return true;
}

static void show_rows(Watch *watch, const char *journal, uint64_t *offset) {
    AUTO_TAIL tail = tail_open(journal, *offset, watch->display->total);
    while (tail_next(&tail)) {
        DisplayLine line;
        if (watch->shown[tail.index])
            continue;
        watch->shown[tail.index] = true;
        display_line_describe(&line, tail.row);
        line.node = json_text(tail.row, "node", "");
        counts_add(&watch->display->counts, tail.row);
        display_note_row(watch->display, &line, tail.row);
    }
    *offset = tail.offset;
}

/* The status is read before the journal: if it says "ended", no row can then be missed. */
static void read_shard(Watch *watch, Shard shard) {
    const Remote *remote = watch->remote;
    ShardProgress *progress = &watch->shards[shard.shard_index];
    if (shard.attempt < progress->attempt ||
        (shard.attempt == progress->attempt && json_get(progress->status, "ended")))
        return;
    json_free(&progress->status);
    *progress =
        (ShardProgress){shard.attempt, shard.attempt == progress->attempt ? progress->offset : 0,
                        status_read(remote->folder, remote->job_spec, shard)};
    AUTO_FREE char *journal = shard_path(remote->folder, remote->job_spec, shard, "journal.jsonl");
    show_rows(watch, journal, &progress->offset);
    JSON_EACH (line, json_get(progress->status, "drift"))
        if (cJSON_IsString(line) && watch->drift.count < DRIFT_SHOWN &&
            !map_set_once(&watch->drift, line->valuestring, strlen(line->valuestring), ""))
            text_print(stderr, "trialbox: on %s: %s\n", json_text(progress->status, "node", ""),
                       line->valuestring);
}

static bool read_round(Watch *watch, Error *error) {
    const Remote *remote = watch->remote;
    const char *round = json_text(remote->job_spec, "round", "");
    AUTO(shards_free) Shards shards = {};
    if (!watch->round || !same_text(watch->round, round)) {
        clear_round(watch);
        watch->round = copy_text(round);
        watch->shard_count = json_count(remote->job_spec, "shares");
        watch->shards = allocate(watch->shard_count + 1, sizeof(ShardProgress));
    }
    if (remote->job_spec && !shards_list(remote->folder, remote->job_spec, &shards, error))
        return false;
    for (size_t i = 0; i < shards.count; i++)
        read_shard(watch, shards.items[i]);
    return true;
}

static void draw(const Watch *watch) {
    Display *display = watch->display;
    const char *waiting = *watch->remote->waiting ? watch->remote->waiting : nullptr;
    free(display->lines);
    display->lines = nullptr;
    display->line_count = 0;
    for (size_t i = 0; i < watch->shard_count; i++) {
        status_add_lines(watch->shards[i].status, display);
        waiting = waiting ? waiting : json_text(watch->shards[i].status, "waiting", nullptr);
    }
    if ((display->held_up = waiting))
        display_note_waiting(display, waiting);
    display_draw(display);
}

static bool keep_watching(Watch *watch, Error *error) {
    Remote *remote = watch->remote;
    AUTO_FREE char *journal = path_join(remote->folder, "journal.jsonl");
    for (bool going = true; going && !caught_signal;) {
        uint64_t began = clock_now();
        if (began >= watch->next_reading || !remote->job_spec) {
            /* With no job spec, a locked journal may be a local run's, or that of a submitter who
             * has yet to write one. So the lock is checked first, and the job spec after. */
            bool busy = !remote->job_spec && writer_is_open(remote->folder);
            if ((!remote->writer && !remote_reload(remote, error)) || !read_round(watch, error))
                return false;
            going = busy || remote->job_spec;
            show_rows(watch, journal, &watch->offset);
            watch->next_reading = began + (clock_now() - began) * READING_TIME_DIVISOR;
            draw(watch);
        }
        if (!remote->job_spec && going)
            fiber_wait(clock_now() + POLL_PAUSE);
        if (remote->job_spec && !remote->driver->advance(remote, error))
            return caught_signal;
        remote->reconnects = true;
    }
    return true;
}

bool remote_watch(Remote *remote, Display *display, int *caught, Error *error) {
    AUTO(watch_free) Watch watch = {.remote = remote, .display = display};
    struct sigaction catching = {.sa_handler = catch_signal, .sa_flags = (int)SA_RESETHAND};
    if (!count_rows(&watch, error))
        return false;
    display_start(display, 0, display->total);
    sigaction(SIGINT, &catching, nullptr);
    sigaction(SIGTERM, &catching, nullptr);
    /* Where two workers did one trial, the row that was shown may not be the one that was kept. */
    bool ok = keep_watching(&watch, error) && (caught_signal || count_rows(&watch, error));
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    *caught = caught_signal;
    display_finish(display);
    return ok;
}
