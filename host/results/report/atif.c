/* One of ATIF's steps is a turn: our reasoning, message and tool calls, and the calls' results. */
#include "results/report/atif.h"

#include "util/files.h"
#include "util/process.h"

#include <time.h>

#define TEXT_FILE_MAX (256 << 20)
/* A result's call is looked for among so many of the latest that have no result. */
#define OPEN_CALLS_MAX 256

typedef enum { REASONING, MESSAGE, TOOL_CALL, TOOL_RESULT, KIND_COUNT } Kind;

static const char *const kind_names[] = {"reasoning", "message", "tool_call", "tool_result"};

typedef struct {
    cJSON *turn;
    const cJSON *call;
    char *given_id; /* the agent's own, which need not be unique */
} OpenCall;

typedef struct {
    cJSON *steps, *turn;
    size_t step_count, call_count;
    Kind latest;
    double started; /* seconds since 1970; 0 if unknown */
    OpenCall open[OPEN_CALLS_MAX];
    size_t open_count;
} Trajectory;

static void trajectory_free(Trajectory *trajectory) {
    for (size_t i = 0; i < trajectory->open_count; i++)
        free(trajectory->open[i].given_id);
}

static double parse_time(const char *text) {
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    return rest ? (double)timegm(&parts) + strtod(rest, NULL) : 0;
}

static void set_time(cJSON *step, double seconds) {
    uint64_t milliseconds = (uint64_t)(seconds * 1000 + 0.5);
    time_t whole = (time_t)(milliseconds / 1000);
    char date[32];
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", gmtime_r(&whole, &(struct tm){0}));
    AUTO_FREE char *text = format_text("%s.%03uZ", date, (unsigned)(milliseconds % 1000));
    json_set_text(step, "timestamp", text);
}

static cJSON *add_object(cJSON *parent, const char *list_key) {
    cJSON *list = json_get(parent, list_key), *item = cJSON_CreateObject();
    cJSON_AddItemToArray(list ? list : cJSON_AddArrayToObject(parent, list_key), item);
    return item;
}

static cJSON *object_in(cJSON *parent, const char *key) {
    cJSON *object = json_get(parent, key);
    return object ? object : cJSON_AddObjectToObject(parent, key);
}

static void copy_member(cJSON *to, const char *key, const cJSON *value) {
    if (value && !cJSON_IsNull(value))
        json_set(to, key, cJSON_Duplicate(value, true));
}

static void start_turn(Trajectory *trajectory, const char *source, double time) {
    cJSON *turn = trajectory->turn = cJSON_CreateObject();
    cJSON_AddItemToArray(trajectory->steps, turn);
    json_set_number(turn, "step_id", (double)++trajectory->step_count);
    if (trajectory->started > 0 && time >= 0 && time < 1e9)
        set_time(turn, trajectory->started + time);
    json_set_text(turn, "source", source);
    json_set_text(turn, "message", "");
}

static void close_call(Trajectory *trajectory, size_t place) {
    OpenCall *call = &trajectory->open[place];
    free(call->given_id);
    memmove(call, call + 1, (--trajectory->open_count - place) * sizeof *call);
}

static void add_call(Trajectory *trajectory, const cJSON *step) {
    cJSON *call = add_object(trajectory->turn, "tool_calls");
    const cJSON *input = json_get(step, "input");
    AUTO_FREE char *id = format_text("call_%zu", ++trajectory->call_count);
    json_set_text(call, "tool_call_id", id);
    json_set_text(call, "function_name", json_text(step, "tool", "unknown"));
    if (cJSON_IsObject(input))
        copy_member(call, "arguments", input);
    else
        copy_member(object_in(call, "arguments"), "input", input ? input : json_get(step, "text"));
    if (trajectory->open_count == OPEN_CALLS_MAX)
        close_call(trajectory, 0);
    trajectory->open[trajectory->open_count++] =
        (OpenCall){trajectory->turn, call, copy_text(json_text(step, "call_id", ""))};
}

/* Prefers the latest turn's calls, and among them the first: an earlier one may never have ended.
 */
static const OpenCall *find_call(const Trajectory *trajectory, const char *given_id) {
    const OpenCall *found = NULL;
    for (size_t i = 0; i < trajectory->open_count; i++) {
        const OpenCall *call = &trajectory->open[i];
        bool fits = !*given_id || !*call->given_id || same_text(call->given_id, given_id);
        if (fits && (!found || found->turn != call->turn))
            found = call;
    }
    return found;
}

/* ATIF wants a result in the same turn as its call. */
static void add_result(Trajectory *trajectory, const cJSON *step) {
    const OpenCall *call = find_call(trajectory, json_text(step, "call_id", ""));
    cJSON *result =
        add_object(object_in(call ? call->turn : trajectory->turn, "observation"), "results");
    if (call) {
        copy_member(result, "source_call_id", json_get(call->call, "tool_call_id"));
        close_call(trajectory, (size_t)(call - trajectory->open));
    }
    json_set_text(result, "content", json_text(step, "text", ""));
    for (const char *const *key = ARGV("exit_code", "is_error"); *key; key++)
        if (json_get(step, *key))
            copy_member(object_in(result, "extra"), *key, json_get(step, *key));
}

static bool add_step(Trajectory *trajectory, const cJSON *step, Error *error) {
    Kind kind = 0;
    while (kind < KIND_COUNT && !same_text(kind_names[kind], json_text(step, "kind", "")))
        kind++;
    if (kind == KIND_COUNT)
        return fail(error, "it is not a step");
    if (kind < trajectory->latest || (kind == trajectory->latest && kind < TOOL_CALL))
        start_turn(trajectory, "agent", json_number(step, "time", -1));
    trajectory->latest = kind;
    if (kind == TOOL_CALL)
        add_call(trajectory, step);
    else if (kind == TOOL_RESULT)
        add_result(trajectory, step);
    else
        json_set_text(trajectory->turn, kind == MESSAGE ? "message" : "reasoning_content",
                      json_text(step, "text", ""));
    return true;
}

static bool add_steps(Trajectory *trajectory, const TrialFolder *folder, Error *error) {
    AUTO_FCLOSE FILE *file = NULL;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0, number = 1;
    if (!trial_file_open(folder, "steps.jsonl", &file, &(uint64_t){0}, error))
        return false;
    for (ssize_t length; file && (length = getline(&line, &capacity, file)) > 0; number++) {
        AUTO_JSON *step = json_parse(line, (size_t)length, error);
        if (!step || !add_step(trajectory, step, error))
            return fail_within(error, "line %zu of the trial's steps.jsonl", number);
    }
    return !file || !ferror(file) || fail_errno(error, "can't read the trial's steps.jsonl");
}

/* Adds a turn whose message is one of the trial's files, if it has that one. */
static bool add_file(Trajectory *trajectory, const TrialFolder *folder, const char *name,
                     const char *source, double time, Error *error) {
    AUTO_FCLOSE FILE *file = NULL;
    AUTO_BUFFER text = {0};
    if (!trial_file_open(folder, name, &file, &(uint64_t){0}, error) ||
        (file && !file_read_descriptor(fileno(file), TEXT_FILE_MAX, &text, error)))
        return false;
    if (file) {
        start_turn(trajectory, source, time);
        json_set(trajectory->turn, "message", json_new_text(buffer_text(&text), text.length));
    }
    return true;
}

static bool has_agent_message(const cJSON *steps) {
    JSON_EACH (step, steps)
        if (same_text(json_text(step, "source", ""), "agent") && *json_text(step, "message", ""))
            return true;
    return false;
}

static void add_identity(cJSON *document, const cJSON *plan, const cJSON *row) {
    AUTO_FREE char *session = format_text("%s/%s/%s", json_text(plan, "name", ""),
                                          json_text(plan, "created", ""), json_text(row, "id", ""));
    json_set_text(document, "schema_version", "ATIF-v1.8");
    json_set_text(document, "session_id", session);
    cJSON *agent = object_in(document, "agent");
    json_set_text(agent, "name", json_text(row, "agent", "unknown"));
    json_set_text(agent, "version", json_text(json_get(row, "notes"), "agent_version", "unknown"));
    copy_member(agent, "model_name", json_get(row, "model"));
}

/* An agent with no model was not metered, so its zeros say nothing. */
static void add_metrics(cJSON *document, const cJSON *row, size_t step_count) {
    cJSON *metrics = object_in(document, "final_metrics");
    const cJSON *tokens = json_text(row, "model", NULL) ? json_get(row, "tokens") : NULL;
    copy_member(metrics, "total_prompt_tokens", json_get(tokens, "input"));
    copy_member(metrics, "total_completion_tokens", json_get(tokens, "output"));
    copy_member(metrics, "total_cached_tokens", json_get(tokens, "cached"));
    copy_member(metrics, "total_cost_usd", json_get(row, "cost"));
    json_set_number(metrics, "total_steps", (double)step_count);
}

cJSON *atif_of_trial(const Results *results, uint64_t index, Error *error) {
    AUTO(row_free) Row row = {0};
    AUTO(trial_folder_close) TrialFolder folder = {.fd = -1};
    if (!results_read(results, index, &row, error) ||
        !trial_folder_open(results, index, &folder, error))
        return NULL;
    cJSON *document = cJSON_CreateObject();
    add_identity(document, results->plan, row.json);
    AUTO(trajectory_free)
    Trajectory trajectory = {.steps = cJSON_AddArrayToObject(document, "steps"),
                             .latest = KIND_COUNT,
                             .started = parse_time(json_text(row.json, "started", ""))};
    double end = json_number(row.json, "seconds", -1);
    if (!add_file(&trajectory, &folder, "prompt", "user", 0, error) ||
        !add_steps(&trajectory, &folder, error) ||
        (!has_agent_message(trajectory.steps) && !json_text(row.json, "model", NULL) &&
         !add_file(&trajectory, &folder, "answer", "agent", end, error))) {
        json_free(&document);
        return NULL;
    }
    if (!trajectory.step_count) /* the format wants one at least */
        start_turn(&trajectory, "agent", end);
    add_metrics(document, row.json, trajectory.step_count);
    copy_member(object_in(document, "extra"), "trialbox", row.json);
    return document;
}
