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
    double index;  /* the number by which a stream's later events refer to it */
    size_t choice; /* where the request asked for several replies */
    /* A tool result as it stands in the request, for a step where `text` is empty. */
    const cJSON *content;
    bool is_error;
} Part;

typedef struct {
    Part *items;
    size_t count;
    size_t choice; /* the one to which parts are being added */
} Parts;

/* Input includes the three kinds of cached tokens, and output includes reasoning. */
typedef struct {
    double input, cached, cache_write, cache_write_hour, output, reasoning;
    double context; /* the largest input, if one call ran the model several times; else 0 */
} Tokens;

/* Why the model stopped, in a reply that is no error. */
typedef enum {
    ENDING_NORMAL,
    ENDING_REFUSAL,        /* by the model or by a content filter */
    ENDING_LENGTH,         /* the reply's limit or the context's was reached */
    ENDING_MALFORMED_CALL, /* the provider could not make a tool call of what the model wrote */
    ENDING_OUTAGE          /* the provider broke off, though its status was 200 */
} Ending;

typedef struct {
    Parts parts;
    Tokens tokens;
    double cost; /* in US dollars, if `priced` */
    Ending ending;
    char ending_word[64];            /* the provider's own, such as "max_tokens"; may be empty */
    uint64_t choices, ended_choices; /* sets of those that have begun and ended, by bit */
    bool priced;                     /* the provider stated the cost */
    bool metered;                    /* the provider gave its final count */
    bool finished;                   /* the model's turn came to an end */
} Reply;

/* What a provider's error is about. The first four are the trial's own doing. */
typedef enum {
    FAILURE_REFUSAL, /* a content filter or a policy */
    FAILURE_FULL_CONTEXT,
    FAILURE_MALFORMED_CALL,
    FAILURE_BAD_REQUEST,
    FAILURE_DENIED,     /* a status such as 403 or 404, for no known reason */
    FAILURE_ACCOUNT,    /* the key, the credit, or a model that is not there */
    FAILURE_RATE_LIMIT, /* this and the next two may pass, so they are retried */
    FAILURE_OVERLOAD,
    FAILURE_OUTAGE
} Failure;

typedef enum { ROUTE_GENERATES, ROUTE_COUNTS_TOKENS, ROUTE_EMBEDS, ROUTE_LISTS_MODELS } RouteKind;

typedef struct {
    const char *method;
    const char *path; /* a `*` stands for the model */
    RouteKind kind;
} Route;

typedef struct {
    const char *apis[2]; /* the values of a provider's `api` that include it */
    Route routes[16];    /* a judge's questions go to the first */
    const char *version_header;
    const char *history; /* the key of the request's list of messages */
    bool alternates;     /* in which the user and the model must take turns */
    /* Keys of a request that make the provider itself use the web, or content stored with it. */
    const char *server_side_keys[12];
    bool (*is_local_tool)(const cJSON *tool); /* the agent runs it, and not the provider */
    /* For a request that has those elsewhere too: the name of one, or nullptr. May be nullptr. */
    const char *(*find_server_side)(const cJSON *request);
    /* Each returns whether it changed the request, and may be nullptr. The first asks to be shown
     * reasoning that happens anyway, and never turns it on. */
    bool (*ask_for_reasoning)(cJSON *request, const char *model);
    bool (*ask_for_usage)(cJSON *request);
    /* Adds the parts of one message. For one that the model wrote, it returns false. */
    bool (*read_input)(const cJSON *item, Parts *parts);
    void (*read_whole)(const cJSON *body, Reply *reply);
    void (*read_event)(const cJSON *event, Reply *reply);
    cJSON *(*new_user_message)(const char *text); /* an item of the history */
    void (*write_question)(cJSON *request, const char *system, const char *prompt);
    /* Lets the reply to that question have so many tokens. nullptr where the API's default will do.
     */
    void (*limit_reply)(cJSON *request, double tokens);
} Dialect;

extern const Dialect anthropic_dialect, responses_dialect, chat_dialect, gemini_dialect,
    interactions_dialect, cohere_dialect;

/* The dialect of `api` that has this route, or nullptr. Sets `model` if the path names one. */
const Dialect *dialect_for_route(const char *api, const char *method, const char *path,
                                 const Route **route, char **model);
const Dialect *dialect_for_api(const char *api, const char *model);
bool route_matches(const char *pattern, const char *path, char **model);

/* json_parse with a cap on the number of values, for text from an agent or a provider. */
cJSON *call_parse_json(const char *text, size_t length, Error *error);

/* errors.c. The error within a whole reply or a stream's event, or nullptr. */
const cJSON *provider_error_find(const cJSON *message);
const char *provider_error_text(const cJSON *error); /* "" if it has none */
/* Sorts an error. `text` is the whole reply, or with status 200 the event that holds the error. It
 * need not be JSON. */
Failure provider_error_classify(long status, const char *text);

/* For ROUTE_EMBEDS, in place of read_whole. Bedrock may give the count in a header alone. */
void read_embeddings(const cJSON *body, const char *header, Reply *reply);

/* For the dialects. */
/* Sets the reply's ending from any API's stop reason. One that is not normal stays. Of several
 * choices, only the first counts. */
void reply_set_ending(Reply *reply, const char *word);
/* Says which choice the next parts belong to. The reply is finished when all have ended. */
void reply_begin_choice(Reply *reply, const cJSON *choice, bool ends);
/* usage.c. The counts of OpenAI's two APIs and of the servers that imitate them, with the cost. */
void read_openai_usage(const cJSON *usage, Reply *reply);
void read_stated_cost(const cJSON *usage, Reply *reply);
void tokens_add(Tokens *sum, const Tokens *more);
/* chat.c, for Cohere too. The first takes a whole message, or a stream's piece of one. */
void read_chat_message(const cJSON *message, bool whole, Parts *parts);
bool read_chat_input(const cJSON *item, Parts *parts);
bool chat_tool_is_local(const cJSON *tool);
void write_chat_question(cJSON *request, const char *system, const char *prompt);
/* gemini.c. Whether the model reasons when the request says nothing about that. */
bool gemini_thinks_unasked(const char *model);
Part *parts_add(Parts *parts, PartKind kind, const char *tool, const char *id);
/* Adds to the choice's last part if it is of this kind. */
void parts_add_text(Parts *parts, PartKind kind, const char *text);
Part *parts_find(const Parts *parts, double index); /* nullptr if there is none */
void parts_free(Parts *parts);
/* Adds a string, or each "text" of a list. */
void add_content(Buffer *out, const cJSON *content);
/* Adds a string as it is, and anything else as JSON, but nothing for null, {} or []. */
void add_value(Buffer *out, const cJSON *value);
bool has_words(const char *text, const char *const *words); /* any of them, in any case */
bool type_ends_with(const cJSON *item, const char *ending);
bool member_is(const cJSON *object, const char *key, const char *text);
bool is_given(const cJSON *value); /* neither missing nor null */
/* A count that is sane, or 0. */
double token_count(const cJSON *usage, const char *key);
/* The object at that key, made if nothing is there. nullptr if something else is. */
cJSON *object_at(cJSON *parent, const char *key);
cJSON *new_plain_user_message(const char *text); /* with a `role` and a `content` */
void add_message(cJSON *request, const char *role, const char *text);
