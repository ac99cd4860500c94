/* The model APIs. Each is a Dialect, in a file of its own, which turns that API's requests and
 * replies into one common form: a list of Parts, and counts of tokens. */
#pragma once

#include "util/json.h"
#include "util/text.h"

typedef enum { PART_REASONING, PART_MESSAGE, PART_TOOL_CALL, PART_TOOL_RESULT } PartKind;

typedef struct {
    PartKind kind;
    Buffer text; /* of a tool call, its arguments */
    char *tool, *id;
    double index; /* the number by which a stream's later events refer to it */
    bool is_error;
} Part;

typedef struct {
    Part *items;
    size_t count;
} Parts;

/* Input includes the three kinds of cached tokens, and output includes reasoning. */
typedef struct {
    double input, cached, cache_write, cache_write_hour, output, reasoning;
} Tokens;

typedef struct {
    Parts parts;
    Tokens tokens;
    bool metered;  /* the provider gave its final count */
    bool finished; /* the model's turn came to an end */
} Reply;

typedef struct {
    const char *path; /* a `*` stands for the model */
    bool generates;   /* or else it only counts tokens */
} Route;

typedef struct {
    const char *name;
    const char *apis[2]; /* the values of a provider's `api` that include it */
    Route routes[8];     /* a judge's questions go to the first */
    const char *key_header, *version_header;
    const char *history; /* the key of the request's list of messages */
    /* Keys of a request that make the provider itself use the web, or content stored with it. */
    const char *server_side_keys[8];
    bool (*is_local_tool)(const cJSON *tool); /* the agent runs it, and not the provider */
    /* Makes the request ask for the model's reasoning, and returns whether that changed it. A model
     * that refuses variant 0 may take variant 1. May be nullptr. */
    bool (*ask_for_reasoning)(cJSON *request, int variant);
    void (*ask_for_usage)(cJSON *request); /* may be nullptr */
    /* Adds the parts of one message. For one that the model wrote, it returns false. */
    bool (*read_input)(const cJSON *item, Parts *parts);
    void (*read_whole)(const cJSON *body, Reply *reply);
    void (*read_event)(const cJSON *event, Reply *reply);
    void (*write_question)(cJSON *request, const char *system, const char *prompt);
} Dialect;

#define REASONING_VARIANTS 2

extern const Dialect anthropic_dialect, responses_dialect, chat_dialect, gemini_dialect;

/* The dialect of `api` that has this route, or nullptr. Sets `model` if the path names one. */
const Dialect *dialect_for_route(const char *api, const char *path, const Route **route,
                                 char **model);
const Dialect *dialect_for_api(const char *api);

/* For the dialects. */
Part *parts_add(Parts *parts, PartKind kind, const char *tool, const char *id);
/* Adds to the last part if it is of this kind. */
void parts_add_text(Parts *parts, PartKind kind, const char *text);
Part *parts_find(const Parts *parts, double index); /* nullptr if there is none */
void parts_free(Parts *parts);
/* Adds a string, or each "text" of a list. */
void add_content(Buffer *out, const cJSON *content);
bool member_is(const cJSON *object, const char *key, const char *text);
bool is_given(const cJSON *value); /* neither missing nor null */
/* A count that is sane, or 0. */
double token_count(const cJSON *usage, const char *key);
/* The object at that key, made if nothing is there. nullptr if something else is. */
cJSON *object_at(cJSON *parent, const char *key);
void add_message(cJSON *request, const char *role, const char *text);
