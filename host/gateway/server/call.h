/* One call from an agent or a judge to a model. endpoint.c owns it, and takes it through:
 *
 *   validate.c   whether the request may go to the provider with the real key
 *   call.c       sending it, retries, metering, and who is to blame for a failure
 *   reply.c      parsing the reply as it arrives, and forwarding it to the client
 *   steps.c      sending the host the steps that the request and the reply hold
 *   record.c     appending it to calls.jsonl, from which replay.c can later serve the reply */
#pragma once

#include "gateway/server/http.h"
#include "gateway/server/meter.h"
#include "gateway/server/provider.h"
#include "gateway/server/transfer.h"
#include "util/digest.h"

/* What all calls of one connection share. */
struct Endpoint {
    const char *api;
    Provider *provider; /* nullptr in a replay */
    Meter meter;
    size_t active;       /* calls under way */
    size_t queued, sent; /* of those, how many wait for a turn or a retry, and for the reply */
    uint64_t waited, counted_to; /* see waiting.c */
    uint64_t last_heard;         /* from the provider, or when it began to owe a reply */
    uint64_t last_good;          /* when a call last succeeded */
    size_t awaited;              /* of the calls that are sent, those whose client is still there */
    uint64_t last_dropped;       /* when the client of such a call last hung up */
    bool overtime; /* the agent has ended, and only whether a reply comes still matters */
    bool retrying; /* `error` is of an attempt that is being repeated */
    Error error;   /* the provider's last failure; a good call clears it */
    bool lost;     /* the host has been told to end the trial */
    bool succeeded, reasoned, diverged;
    Strings reasoning_variants; /* SIGNATURE=VARIANT, where the provider refused variant 0 */
    Strings open_tools;         /* ID=TOOL for calls that await their result */
    Digest emitted_history;     /* of the last request's messages, to recognise a repeat */
    size_t recorded_bytes, recorded_calls;
    Strings recorded_items, recorded_keys; /* digests of the last recorded request */
    cJSON *recording;                      /* the calls still to replay */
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
    size_t request_size;
    Digest fingerprint; /* of what is new in the request */
    uint64_t started;
    Strings failures; /* of earlier attempts */
    Meter meter;

    /* The present attempt. In `transfer.body`, forwarded <= event_start <= scanned always holds. */
    Transfer transfer;
    Reply reply;
    size_t scanned;     /* bytes searched for the end of an event */
    size_t event_start; /* where the first event that is not yet parsed begins */
    size_t forwarded;   /* bytes given to the client */
    size_t events, parts_emitted;
    Error error;      /* empty while the attempt is going well */
    bool bad_request; /* the reply has status 200, but holds an error that blames the request */
    bool responded;   /* forwarding has begun, so the call can't be retried */
    bool client_gone; /* a write to it has failed */
    bool dropped;     /* the client has closed its side */
} ModelCall;

/* The first finds the route; the second parses the body and checks it against the connection's
 * config. Each returns 200, or the status to refuse the call with. */
long call_validate_route(ModelCall *call, const char *method, const char *target, Error *error);
long call_validate_request(ModelCall *call, const Buffer *body, Error *error);
/* json_parse with a cap on the number of values, for text from an agent or a provider. */
cJSON *call_parse_json(const char *text, size_t length, Error *error);

/* Makes the call, answers the client, and meters and records it. False if no good reply came. */
bool call_make(ModelCall *call);
/* Whether the provider blames the request. */
bool call_was_refused(const ModelCall *call);
void call_refuse(ModelCall *call, long status, const char *why);

/* waiting.c. An attempt joins the queue, leaves it, and if it was sent, ends. */
void waiting_note_queued(Endpoint *endpoint);
void waiting_note_turn(Endpoint *endpoint, bool sent);
void waiting_note_end(Endpoint *endpoint, bool in_vain);

/* Parses and forwards what has arrived since the last time. Sets `call->error` if it is bad. */
void reply_advance(ModelCall *call);

/* Emits the tool results that are new in the request, and sets `call->fingerprint`. */
void steps_emit_request(ModelCall *call);
/* Emits the reply's complete parts, and holds back those that a stream may still add to. */
void steps_emit_reply(ModelCall *call);

/* What all of the run's gateways have spent, with all tokens counted in `tokens.input`. */
bool ledger_total(const Connection *connection, Meter *total, Error *error);
bool ledger_add(const Connection *connection, const Meter *more, Error *error);

void record_call(ModelCall *call);

bool replay_load(Endpoint *endpoint, const char *path, Error *error);
/* Fills in the transfer from the recording. */
bool replay_call(ModelCall *call);
