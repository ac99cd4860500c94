/* One call from an agent or a judge to a model. endpoint.c owns it, and takes it through:
 *
 *   incoming.c   reading the request's body
 *   validate.c   whether the request may go to the provider with the real key
 *   outgoing.c   the bytes and headers that the provider gets
 *   call.c       sending and metering it, again if retry.c says so
 *   reply.c      parsing the reply as it arrives; answer.c passes it on to the client
 *   blame.c      whose doing a failure is, and how the model ended
 *   control.c    whether a request that failed is at fault, or the provider
 *   waiting.c    the time that the agent loses to it; agent_end.c, if the agent ends meanwhile
 *   steps.c      sending the host the steps that the request and the reply hold
 *   record.c     appending it to calls.jsonl, from which replay.c can later serve the reply
 *   branch.c     in a branch, whether it is replayed or live; edits.c changes its request
 *
 * A judge's call begins in ask.c. */
#pragma once

#include "gateway/server/http.h"
#include "gateway/server/meter.h"
#include "gateway/server/provider.h"
#include "gateway/server/split_secret.h"
#include "gateway/server/transfer.h"
#include "util/digest.h"
#include "util/map.h"

/* A provider that fails at random must hardly ever pass for one that fails on a request. So it has
 * to fail on the request this many times, and answer controls before each two of them. */
#define CONTROL_REPEATS 4

typedef struct Recording Recording;
typedef struct RecordedCall RecordedCall;

/* A request that is in the record, by the digests of its history's items and of its other keys. */
typedef struct {
    uint64_t call;
    Strings items, keys;
} EarlierRequest;

/* What an item of a history is known by: its tool result's id, its text, and the first item's. */
typedef struct {
    Digest id, text, first;
    bool has_id;
} ItemMarks;

/* A message that a branch has added, and the item of the history that it follows. */
typedef struct {
    char *text;
    ItemMarks after;
    size_t place;
} Saying;

typedef struct {
    char *own_model; /* the agent's, if its calls now go to the configuration's `model` */
    Saying *sayings;
    size_t count;
    Map refused_reasoning; /* a set of digests */
} Edits;

typedef struct {
    enum { BRANCH_NONE, BRANCH_REPLAYING, BRANCH_REACHED, BRANCH_LIVE } state;
    size_t replaying; /* calls under way */
    Strings ids;      /* as in gateway/alike.h */
} Branch;

/* A request as it was sent, for control.c to send again. */
typedef struct {
    const Dialect *dialect;
    const Route *route; /* nullptr until there is one */
    char *path, *query, *model;
    Buffer body;
    Strings headers;
    uint64_t timeout; /* if it got no reply: how long the agent waited for one */
} KeptRequest;

/* What all calls of one connection share. */
struct Endpoint {
    const char *api;
    Provider *provider; /* nullptr in a replay */
    Meter meter;
    Meter charged;       /* to the trial's budget: all but the attempts that the provider failed */
    size_t active;       /* calls under way */
    size_t queued, sent; /* of those, how many wait for a turn or a retry, and for the reply */
    uint64_t waited, counted_to; /* see waiting.c */
    uint64_t self_inflicted;     /* of `waited`, what is not given back */
    uint64_t last_heard;         /* from the provider, or when it began to owe a reply */
    uint64_t last_good;          /* when a call last succeeded */
    size_t awaited;              /* of the calls that are sent, those whose client is still there */
    uint64_t last_dropped;       /* when the client of such a call last hung up */
    uint64_t longest_wait;       /* for a reply, that the agent has sat through */
    /* The agent has hung up on a call, and has had no reply since. See waiting.c. */
    const char *hang_up; /* the friction, until it is reported */
    bool gave_up_queued, gave_up_unanswered;
    uint64_t gave_up_after;   /* the longest of those waits */
    bool gave_up_begun;       /* in that one, it had got the reply's head */
    KeptRequest unanswered;   /* the last that the agent left, since the provider was last heard */
    uint64_t control_timeout; /* if the provider has been silent, for controls; else 0 */
    KeptRequest good;         /* the first to the arm's model that was answered */
    KeptRequest suspect;      /* the one that `error` is of, if it may have caused that */
    Digest blamed_request;    /* the last that controls have found at fault */
    size_t judged_failures;   /* how often blame_suspect has ended */
    bool judging_failure;     /* the agent has ended, and controls alone decide about `error` */
    bool control_passed;      /* since the last good call */
    bool overtime; /* the agent has ended, and only whether a reply comes still matters */
    bool retrying; /* `error` is of an attempt that is being repeated */
    Error error;   /* the provider's last failure; a good call clears it */
    bool lost;     /* the host has been told to end the trial */
    bool succeeded, reasoned, diverged;
    const char *ending;     /* as the host was last told it in this turn, or nullptr */
    size_t listings;        /* requests for the list of models */
    Strings open_tools;     /* ID=TOOL for calls that await their result */
    Digest emitted_history; /* of the last request's messages, to recognise a repeat */
    size_t recorded_bytes;
    uint64_t numbered, announced; /* the last call to get a number; the last told to the host */
    EarlierRequest earlier[8];    /* the latest of each conversation */
    Recording *recording;         /* in a replay or a branch */
    Branch branch;
    Edits edits;
};

typedef struct {
    Connection *connection;
    Peer client; /* with no socket for a judge */
    Head head;
    const Dialect *dialect;
    const Route *route;
    char *path, *model;
    const char *query;
    cJSON *request;
    Buffer body;            /* what is sent; `request` is the same, parsed */
    Buffer own_body;        /* the agent's, if `body` differs */
    Strings headers;        /* that are sent, but for the provider's own */
    Strings added;          /* what the gateway asked for: "reasoning", "usage" */
    uint64_t number;        /* in the record; given when its reply begins */
    RecordedCall *recorded; /* whose reply it gets, or nullptr if it is live */
    cJSON *asked;           /* what the agent asked for, if edits.c may have changed that */
    cJSON *own_history;     /* while its reasoning may yet be withdrawn */
    Strings said;           /* the messages that are added from this call on */
    size_t request_size;
    Digest fingerprint; /* of what is new in the request */
    uint64_t started;
    Strings failures; /* of earlier attempts */
    Meter meter;
    uint64_t waited_before; /* the endpoint's `waited` when it started */
    uint64_t timeout;       /* how long the provider may be silent, or 0 */
    uint64_t sent_at;
    bool tries_once, rate_limited;
    bool is_control;   /* made by control.c */
    bool is_blamed;    /* controls have shown that the provider fails on this request alone */
    uint64_t heard_at; /* when the provider last sent more than a keep-alive */

    /* The client. */
    bool head_sent, answers_in_events;
    bool answers_in_frames; /* and those go as AWS's frames (aws_events.h) */
    bool responded;         /* it has part of the reply, so the call can't be retried */
    bool client_gone;       /* a write to it has failed */
    uint64_t dropped_at;    /* when it closed its side, or 0 */
    bool abandoned;         /* that was before the reply's end, */
    size_t taken;           /* when it had got so many bytes of this attempt's reply */

    /* The present attempt. In a stream's body, forwarded <= event_start <= scanned always holds. */
    Transfer transfer;
    Reply reply;
    size_t scanned;      /* bytes searched for the end of an event */
    size_t event_start;  /* where the first event that is not yet parsed begins */
    size_t forwarded;    /* bytes given to the client */
    size_t events;       /* from the first that is no keep-alive */
    uint64_t held_until; /* when a first event that is held back goes to the client */
    uint64_t forwarded_at;
    size_t parts_emitted;
    SplitSecrets split_key;
    bool is_our_usage; /* the last event holds only the count that the gateway asked for */
    Error error;       /* empty while the attempt is going well */
    Failure failure;   /* what that error is about */
} ModelCall;

/* These find the route, read `call->body`, and parse and check a body against the connection's
 * config. Each returns 200, or the status to refuse the call with. */
long call_validate_route(ModelCall *call, const char *method, const char *target, Error *error);
long incoming_read_body(ModelCall *call, Error *error);
long call_validate_request(ModelCall *call, Error *error);

/* Makes the call, answers the client, and meters and records it. False if no good reply came. */
bool call_make(ModelCall *call);
void call_free(ModelCall *call);
bool call_is_billed(const ModelCall *call);
/* A branch's replayed call uses up its trial's budget as the original did, and is not spending. */
bool call_is_free(const ModelCall *call);
/* Counts the call, unless a budget is spent. */
bool endpoint_count_call(ModelCall *call, Error *error);
/* Whether the run has tokens and money left for another attempt. If not, the host is told. */
bool endpoint_affords_retry(const ModelCall *call);

/* ask.c. Makes `call` a question with no client. `system` may be nullptr. */
void call_write_question(ModelCall *call, Connection *connection, const Dialect *dialect,
                         const char *model, const char *system, const char *prompt);

/* control.c. Keeps a good call's request, and finds out whose fault a failure is. */
void control_check(ModelCall *call);
/* Whether the status says only that the provider lacks a route, while it serves another. */
bool control_lacks_route(const ModelCall *call);
/* Whether the provider keeps failing on this request, while it answers controls. */
bool control_blames_request(Connection *connection, const KeptRequest *request);
void control_keep_suspect(const ModelCall *call);
KeptRequest kept_request_of(const ModelCall *call);
void kept_request_free(KeptRequest *kept);

/* Changes the request only to ask for reasoning that happens anyway, or for a stream's usage. */
void outgoing_prepare_body(ModelCall *call);
/* Goes back to the agent's own body, if the provider knows no `stream_options`, as Mistral's. */
bool outgoing_withdraw_usage(ModelCall *call);
void outgoing_prepare_headers(ModelCall *call);

/* retry.c. What a call has used of its tries. A rate limit is bounded by time, and not by `most`.
 */
typedef struct {
    uint64_t most, faults, rate_limits, limited_since;
    bool renewed; /* its credentials */
} Retries;

bool retry_may_help(const ModelCall *call);
/* Holds back the provider's other calls, if it is overloaded. */
void retry_slow_down(const ModelCall *call);
/* Whether another attempt follows, and after what delay. */
bool retry_plan(ModelCall *call, Retries *retries, uint64_t *delay);

/* blame.c. An attempt's error is either about the request or the model, or else the provider's. */
bool call_was_refused(const ModelCall *call);
bool call_has_provider_failed(const ModelCall *call);
/* Whether the agent has hung up on this call, and got on with another. */
bool call_is_replaced(const ModelCall *call);
/* "normal", "refusal", "length" or "malformed_call"; nullptr unless the model came to an end. */
const char *call_ending(const ModelCall *call);
/* Tells the host of an ending, if there is one yet. The agent may exit once it has seen that. */
void blame_note_ending(ModelCall *call);
/* The attempt's error counts if the agent ends before the call does. */
void blame_provider_for_now(ModelCall *call);
void blame_note_retry(ModelCall *call);
void blame_call(ModelCall *call);
/* A ConnectionJob, which clears the endpoint's error if controls blame its suspect. */
void blame_suspect(Connection *connection, int fd, const cJSON *detail);

/* answer.c. The provider's headers that the client gets. The caller frees them. */
Strings answer_headers(const ModelCall *call);
/* Passes on a piece of the body, after the head if that has not gone yet. */
void answer_send(ModelCall *call, const char *data, size_t length);
void answer_finish(ModelCall *call);
void call_refuse(ModelCall *call, long status, const char *why);

/* model_list.c. The query that asks for all of the list on one page. */
const char *model_list_query(const ModelCall *call);
/* Puts what the trial may see of the reply in place of the transfer's body. */
void model_list_filter(ModelCall *call, cJSON *reply);

/* waiting.c. An attempt joins the queue, leaves it, and if it was sent, ends. */
void waiting_note_queued(Endpoint *endpoint);
void waiting_note_turn(Endpoint *endpoint, bool sent);
void waiting_note_end(Endpoint *endpoint, bool in_vain);
void waiting_note_heard(ModelCall *call);        /* more than a keep-alive */
void waiting_note_answer(const ModelCall *call); /* the client gets the head */
void waiting_note_hang_up(ModelCall *call, bool sent);
/* Call it once the agent shows that it has outlived the hang-up, if there was one. */
void waiting_report_hang_up(Connection *connection);
/* In place of call_make, on a connection that has `hold`: finds out how long the client waits. */
void waiting_hold(ModelCall *call);

/* Parses and forwards what has arrived since the last time. Sets `call->error` if it is bad.
 * Returns whether it shows the provider at work, which neither a keep-alive nor an outage does. */
bool reply_advance(ModelCall *call);

/* Emits the tool results that are new in the request, and sets `call->fingerprint`. */
void steps_emit_request(ModelCall *call);
/* Emits the reply's complete parts, and holds back those that a stream may still add to. */
void steps_emit_reply(ModelCall *call);

/* What all of the run's gateways have spent, with all tokens counted in `tokens.input`. */
bool ledger_total(const Connection *connection, Meter *total, Error *error);
bool ledger_add(const Connection *connection, const Meter *more, Error *error);

/* Adds a tool's result that is not plain text. */
void describe_content(Buffer *out, const cJSON *content);

void record_call(ModelCall *call);
void record_free(Endpoint *endpoint);

bool replay_has(const ModelCall *call); /* this very call */
/* Whether the recorded trial made a call to this path that is still to come. */
bool replay_has_path(const ModelCall *call);
void replay_choose(ModelCall *call); /* sets `recorded`, if it can */
/* Fills in the transfer from the recording. */
bool replay_call(ModelCall *call);
/* Each of these tells the host, unless it has been told of a divergence. The second does so if the
 * call stands in place of a recorded one, which it returns; the third if calls are left. */
PRINTF(2) void replay_diverge(Connection *connection, const char *format, ...);
RecordedCall *replay_tell_mismatch(const ModelCall *call);
void replay_tell_rest(Connection *connection);

void branch_open(Connection *connection);
/* Sets `recorded`, or waits until the branch is live. False if it has diverged. */
bool branch_admit(ModelCall *call);
void branch_note_replayed(const ModelCall *call); /* after each call that had `recorded` set */

/* edits.c. From this call on, makes the changes of a recorded call or of a branch's settings. */
void edits_learn(ModelCall *call, const cJSON *source);
void edits_set_model(Connection *connection, const char *model); /* which may be nullptr */
void edits_apply(ModelCall *call);
/* Reasoning is signed for the model that wrote it. If another model has refused the request, this
 * takes the reasoning out for one more try, and keeps it out of later requests. */
bool edits_withdraw_reasoning(ModelCall *call);
void edits_free(Edits *edits);
