/* A file of calls (record.c) as a replay reads it, and which of them a new call repeats. */
#pragma once

#include "gateway/alike.h"
#include "gateway/server/call.h"

/* What is compared of a request. The rest of its history was compared in earlier calls. */
typedef struct {
    Strings texts; /* the messages and tool results that follow the model's last turn */
    Buffer turn;   /* that turn, which tells parallel conversations apart */
    size_t length; /* of the history */
} News;

struct RecordedCall {
    cJSON *entry;
    const RecordedCall *base; /* whose history its own starts with */
    News news;
    bool has_news; /* they are read when they are first needed */
    bool used;
};

struct Recording {
    RecordedCall *calls;
    size_t count;
    int streams; /* the file of long streams, or -1 */
};

Recording *recording_load(const char *path, const char *streams, Error *error);
void recording_free(Recording *recording);
uint64_t recorded_number(const RecordedCall *recorded);
bool recorded_is_to_path(const RecordedCall *recorded, const char *path);
/* The unused call that this one repeats, or nullptr. Adds the ids that differ to `found`. */
RecordedCall *recording_find(const ModelCall *call, Differences *found);
/* For a call that repeats none: the unused one that it stands in place of, or nullptr. */
RecordedCall *recording_find_nearest(const ModelCall *call, Differences *found);
bool recorded_has_reply(const RecordedCall *recorded);
bool recording_read_reply(const Recording *recording, const RecordedCall *recorded, Buffer *reply,
                          Error *error);
