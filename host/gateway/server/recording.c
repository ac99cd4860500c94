#include "gateway/server/recording.h"

#include "units.h"
#include "util/encoding.h"
#include "util/files.h"
#include "util/redact.h"

#define STREAM_SIZE_MAX (256 * MIB)

uint64_t recorded_number(const RecordedCall *recorded) {
    return json_count(recorded->entry, "call");
}

/* Where the record names no call, it is the last one that has a request. */
static const RecordedCall *find_base(const Recording *recording, size_t place) {
    uint64_t number = json_count(json_get(recording->calls[place].entry, "repeated"), "call");
    while (place--)
        if (number ? recorded_number(&recording->calls[place]) == number
                   : json_get(recording->calls[place].entry, "request") != nullptr)
            return &recording->calls[place];
    return nullptr;
}

/* A last line with no newline was cut off by a crash. */
static bool read_calls(Recording *recording, const char *path, Error *error) {
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *line = nullptr;
    size_t room = 0;
    if (!file) /* a trial that made no call has no file */
        return errno == ENOENT || fail_errno(error, "can't read %s", path);
    for (ssize_t length; (length = getline(&line, &room, file)) > 0 && line[length - 1] == '\n';) {
        cJSON *entry = json_parse(line, (size_t)length - 1, error);
        if (!entry)
            return fail_within(error, "%s is damaged", path);
        *APPEND(recording->calls, recording->count) = (RecordedCall){.entry = entry};
    }
    for (size_t i = 0; i < recording->count; i++)
        recording->calls[i].base = find_base(recording, i);
    return !ferror(file) || fail_errno(error, "can't read %s", path);
}

Recording *recording_load(const char *path, const char *streams, Error *error) {
    Recording *recording = allocate(1, sizeof *recording);
    recording->streams = open(streams, O_RDONLY | O_CLOEXEC);
    if (read_calls(recording, path, error))
        return recording;
    recording_free(recording);
    return nullptr;
}

static void news_free(News *news) {
    strings_free(&news->texts);
    buffer_free(&news->turn);
}

void recording_free(Recording *recording) {
    if (!recording)
        return;
    for (size_t i = 0; i < recording->count; i++) {
        cJSON_Delete(recording->calls[i].entry);
        news_free(&recording->calls[i].news);
    }
    close_descriptor(&recording->streams);
    free(recording->calls);
    free(recording);
}

/* A history that is no list is its own only item. */
static size_t count_items(const cJSON *history) {
    return cJSON_IsArray(history) ? (size_t)cJSON_GetArraySize(history) : history != nullptr;
}

static const cJSON *own_history(const RecordedCall *recorded, const Dialect *dialect) {
    return json_get(json_get(recorded->entry, "request"), dialect->history);
}

static size_t repeated_items(const RecordedCall *recorded) {
    return json_count(json_get(recorded->entry, "repeated"), "items");
}

static const cJSON *find_item(const RecordedCall *recorded, const Dialect *dialect, size_t place) {
    while (recorded && place < repeated_items(recorded))
        recorded = recorded->base;
    if (!recorded)
        return nullptr;
    const cJSON *history = own_history(recorded, dialect);
    return cJSON_IsArray(history)
               ? cJSON_GetArrayItem(history, (int)(place - repeated_items(recorded)))
               : history;
}

static void add_texts(const ModelCall *call, Parts *parts, News *news) {
    for (size_t i = 0; i < parts->count; i++) {
        Buffer *text = &parts->items[i].text;
        if (!text->length)
            describe_content(text, parts->items[i].content);
        redact_bytes(&call->connection->redactions, text->data, text->length);
        strings_add(&news->texts, buffer_text(text));
    }
}

/* A copy of the item without the blocks that a branch has joined to it; nullptr if it has none. */
static cJSON *without_joined(const cJSON *item, const cJSON *asked, size_t place) {
    cJSON *copy = nullptr;
    JSON_EACH (joined, json_get(asked, "joined")) {
        if ((size_t)joined->valueint != place)
            continue;
        copy = copy ? copy : cJSON_Duplicate(item, true);
        cJSON *blocks = json_get(copy, "content");
        cJSON_DeleteItemFromArray(blocks, cJSON_GetArraySize(blocks) - 1);
    }
    return copy;
}

/* Reads the history from its end, and leaves out what a branch has put there. */
static News read_news(const ModelCall *call, const RecordedCall *recorded) {
    const cJSON *asked = json_get(recorded->entry, "asked");
    size_t length = repeated_items(recorded) + count_items(own_history(recorded, call->dialect));
    News news = {.length = json_count(asked, "items") ? json_count(asked, "items") : length};
    AUTO_MAP skipped = {};
    JSON_EACH (place, json_get(asked, "inserted"))
        map_add(&skipped, &(size_t){(size_t)place->valueint}, sizeof(size_t));
    for (size_t place = length; place-- && !news.turn.length;) {
        AUTO(parts_free) Parts parts = {};
        const cJSON *item = find_item(recorded, call->dialect, place);
        if (!item)
            break;
        if (map_find(&skipped, &place, sizeof place) != MAP_ABSENT)
            continue;
        AUTO_JSON *own = without_joined(item, asked, place);
        if (call->dialect->read_input(own ? own : item, &parts))
            add_texts(call, &parts, &news);
        else
            json_print(&news.turn, item);
    }
    redact_bytes(&call->connection->redactions, news.turn.data, news.turn.length);
    return news;
}

static News news_of_call(const ModelCall *call) {
    AUTO_JSON *entry = cJSON_CreateObject();
    if (call->request)
        cJSON_AddItemReferenceToObject(entry, "request", call->request);
    return read_news(call, &(RecordedCall){.entry = entry});
}

static const News *news_of_recorded(const ModelCall *call, RecordedCall *recorded) {
    if (!recorded->has_news)
        recorded->news = read_news(call, recorded);
    recorded->has_news = true;
    return &recorded->news;
}

/* The results of parallel tool calls may come in any order. */
static bool news_are_alike(const News *recorded, const News *now, Differences *found) {
    AUTO_FREE bool *taken = allocate(now->texts.count + 1, sizeof *taken);
    if (recorded->length != now->length || recorded->texts.count != now->texts.count) {
        snprintf(found->how, sizeof found->how,
                 "%zu messages, %zu of them new, in place of %zu and %zu", now->length,
                 now->texts.count, recorded->length, recorded->texts.count);
        return false;
    }
    for (size_t i = 0, count = now->texts.count; i < count; i++) {
        size_t tried = 0;
        AUTO(differences_free) Differences later = {};
        for (; tried < count; tried++) {
            size_t other = (i + tried) % count;
            if (!taken[other] && texts_are_alike(recorded->texts.items[i], now->texts.items[other],
                                                 true, tried ? &later : found)) {
                taken[other] = true;
                break;
            }
        }
        if (tried == count) {
            if (taken[i])
                snprintf(found->how, sizeof found->how, "%s", later.how);
            return false;
        }
        strings_add_all(&found->ids, &later.ids);
    }
    return true;
}

/* What the agent asked for, where a branch has sent the call to another model. */
static const cJSON *as_asked(const RecordedCall *recorded) {
    const cJSON *asked = json_get(recorded->entry, "asked");
    return asked ? asked : recorded->entry;
}

bool recorded_is_to_path(const RecordedCall *recorded, const char *path) {
    return !recorded->used && member_is(as_asked(recorded), "path", path);
}

static bool is_candidate(const RecordedCall *recorded, const ModelCall *call) {
    return recorded_is_to_path(recorded, call->path) &&
           member_is(as_asked(recorded), "model", call->model) &&
           json_flag(recorded->entry, "control") == call->is_control;
}

static bool has_same_turn(const News *recorded, const News *now) {
    AUTO(differences_free) Differences unused = {};
    return texts_are_alike(buffer_text(&recorded->turn), buffer_text(&now->turn), false, &unused);
}

/* A side call may have the same messages as the agent's own, but it has no tools. */
static bool has_same_use_of_tools(const RecordedCall *recorded, const ModelCall *call) {
    const cJSON *repeated = json_get(json_get(recorded->entry, "repeated"), "keys");
    bool has_tools =
        json_get(json_get(recorded->entry, "request"), "tools") || json_has_text(repeated, "tools");
    return has_tools == (json_get(call->request, "tools") != nullptr);
}

/* 0 if the call does not repeat it. Of several that it may repeat, the first of the best counts. */
enum { FIT_BEST = 8 };
static int measure_fit(const ModelCall *call, const News *now, RecordedCall *recorded,
                       Differences *found) {
    bool is_exact = member_is(recorded->entry, "fingerprint", call->fingerprint.hex);
    /* A judge has no socket. Any other reply would be a verdict on other work. */
    if (call->client.fd < 0 || !json_get(recorded->entry, "request"))
        return is_exact ? FIT_BEST : 0;
    const News *news = news_of_recorded(call, recorded);
    if (!news_are_alike(news, now, found))
        return 0;
    bool is_same_turn = same_text(buffer_text(&news->turn), buffer_text(&now->turn));
    return 1 + (is_same_turn ? 4 : 2 * has_same_turn(news, now)) +
           2 * has_same_use_of_tools(recorded, call) + is_exact;
}

RecordedCall *recording_find(const ModelCall *call, Differences *found) {
    const Recording *recording = call->connection->endpoint->recording;
    AUTO(news_free) News now = news_of_call(call);
    AUTO_STRINGS ids = {};
    RecordedCall *best = nullptr;
    int best_fit = 0;
    for (size_t i = 0; i < recording->count && best_fit < FIT_BEST; i++) {
        RecordedCall *recorded = &recording->calls[i];
        AUTO(differences_free) Differences own = {};
        int fit = is_candidate(recorded, call) ? measure_fit(call, &now, recorded, &own) : 0;
        if (fit <= best_fit)
            continue;
        best = recorded;
        best_fit = fit;
        strings_free(&ids);
        strings_add_all(&ids, &own.ids);
    }
    strings_add_all(&found->ids, &ids);
    return best;
}

RecordedCall *recording_find_nearest(const ModelCall *call, Differences *found) {
    const Recording *recording = call->connection->endpoint->recording;
    AUTO(news_free) News now = news_of_call(call);
    RecordedCall *nearest = nullptr;
    for (size_t i = 0; i < recording->count; i++) {
        RecordedCall *recorded = &recording->calls[i];
        if (!is_candidate(recorded, call))
            continue;
        const News *news = news_of_recorded(call, recorded);
        bool goes_on_from_it = news->length == now.length && has_same_turn(news, &now);
        nearest = !nearest || goes_on_from_it ? recorded : nearest;
        if (goes_on_from_it)
            break;
    }
    if (nearest && json_get(nearest->entry, "request"))
        news_are_alike(&nearest->news, &now, found);
    return nearest;
}

bool recorded_has_reply(const RecordedCall *recorded) {
    return recorded && is_given(json_get(recorded->entry, "reply"));
}

bool recording_read_reply(const Recording *recording, const RecordedCall *recorded, Buffer *reply,
                          Error *error) {
    const cJSON *place = json_get(recorded->entry, "reply");
    if (cJSON_IsString(place)) {
        json_add_bytes(reply, place->valuestring);
        return true;
    }
    AUTO_BUFFER packed = {};
    size_t size = smaller(json_count(place, "size"), STREAM_SIZE_MAX);
    return (pread(recording->streams, buffer_reserve(&packed, size), size,
                  (off_t)json_count(place, "offset")) == (ssize_t)size &&
            gzip_decode(reply, packed.data, size, STREAM_SIZE_MAX)) ||
           fail(error, "the recorded reply to call %.0f is damaged or missing",
                (double)recorded_number(recorded));
}
