/* One call to a model, on its way through the endpoint: admit.c checks it, call.c makes it, reply.c
 * reads the answer, steps.c tells the host, and record.c and replay.c write and read it back. */
#pragma once

#include "gateway/server/http.h"
#include "gateway/server/meter.h"
#include "gateway/server/provider.h"
#include "gateway/server/transfer.h"
#include "util/digest.h"

struct Endpoint {
    const char *api;
    Provider *provider; /* NULL in a replay */
    Meter meter;
    size_t active;    /* calls now */
    uint64_t waited;  /* on a provider that held us back */
    uint64_t silence; /* of a provider that still owed a reply at the end */
    Error error;      /* of the provider, with no good call since */
    bool lost;        /* the host has been told to end the trial */
    bool succeeded, reasoned, diverged;
    Strings reasoning_variants; /* SHAPE=WAY for requests where the first way was refused */
    Strings open_tools;         /* ID=TOOL for calls that await their result */
    Digest emitted_history;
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

    /* The present attempt. */
    Transfer transfer;
    Reply reply;
    size_t scanned, event_start, forwarded, events, parts_emitted;
    Error error;
    bool bad_request, responded, client_gone;
} ModelCall;

/* Finds the route and the model, and checks the request against the link's terms. Returns 200, or
 * the status to refuse it with. */
long call_validate_route(ModelCall *call, const char *method, const char *target, Error *error);
long call_validate_request(ModelCall *call, const Buffer *body, Error *error);
/* json_parse, for what is not to be trusted. */
cJSON *call_parse_json(const char *text, size_t length, Error *error);

/* Makes the call, answers the client, and meters and records it. False if no good reply came. */
bool call_make(ModelCall *call);
void call_refuse(ModelCall *call, long status, const char *why);

/* Reads, and passes on, what has come since the last time. Sets `fault` if it is not sound. */
void reply_advance(ModelCall *call);

/* The first also sets the fingerprint. The second holds back parts that may still grow. */
void steps_emit_request(ModelCall *call);
void steps_emit_reply(ModelCall *call);

void record_call(ModelCall *call);

bool replay_load(Endpoint *endpoint, const char *path, Error *error);
/* Fills in the transfer from the recording. */
bool replay_call(ModelCall *call);
