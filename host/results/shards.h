/* A run's work under way on other machines (docs/remote.md).
 *
 *   work/order.json             the job spec: the present round's trials, and how to run them
 *   work/ROUND/SHARD.ATTEMPT/   one worker's journal.jsonl, trials/ and status.json
 *
 * No two machines ever write to one file. A worker that takes over a shard makes the next attempt,
 * and where attempts both have a trial the later one counts. Whoever holds the lock on the run's
 * journal moves a round's rows there, and from then on those count. */
#pragma once

#include "util/json.h"

#define JOB_SPEC_FILE "work/order.json"
#define SHARDS_MAX 100000

/* Opens a file to read as it is now, whatever an NFS client has cached. Sets errno. */
int open_fresh(const char *path);
/* These two leave nullptr, which is no error, if the file is not there. */
bool json_read_fresh(const char *path, cJSON **json, Error *error);
bool job_spec_read(const char *run_folder, cJSON **job_spec, Error *error);
bool job_spec_is_valid(const cJSON *job_spec, Error *error);

typedef struct {
    uint32_t shard_index, attempt;
} Shard;

typedef struct {
    Shard *items;
    size_t count;
} Shards;

/* Those of the job spec's round, by shard and then by attempt. */
bool shards_list(const char *run_folder, const cJSON *job_spec, Shards *shards, Error *error);
void shards_free(Shards *shards);
/* The caller frees these. `name` may be "". */
char *job_spec_trial_id(const cJSON *job_spec, uint64_t index);
char *round_path(const char *run_folder, const cJSON *job_spec, const char *name);
char *shard_path(const char *run_folder, const cJSON *job_spec, Shard shard, const char *name);

/* Whether it has a status, and the id of one of `total` trials. */
bool row_is_valid(const cJSON *row, uint64_t total, uint64_t *index);

/* Reads a journal that may be growing, or whose writer's machine died. It ends before the first
 * line that is not a whole row. A missing file has no rows. */
typedef struct {
    FILE *file;
    uint64_t total, offset; /* of the next line */
    char *line;             /* these are the present row's; the line has its newline */
    size_t length, capacity;
    cJSON *row;
    uint64_t index;
    int failure; /* an errno */
} Tail;

#define AUTO_TAIL AUTO(tail_close) Tail

Tail tail_open(const char *path, uint64_t offset, uint64_t total);
Tail tail_open_shard(const char *run_folder, const cJSON *job_spec, Shard shard, uint64_t offset);
bool tail_next(Tail *tail);
/* Only sets `line` and `length`, whatever the line holds. A last line with no newline was cut off,
 * or is still being written, so the file ends before it. */
bool tail_next_line(Tail *tail);
/* Whether the rows ended by themselves, and not because they could not be read. */
bool tail_check(const Tail *tail, Error *error);
void tail_close(Tail *tail);
