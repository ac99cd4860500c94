/* How `trialbox` and `trialbox-gateway` talk.
 *
 * The gateway's standard input is a packet socket, and it ends when that closes. Each packet opens
 * a connection, which stands for one sandbox, judge or download. It carries a stream socket and
 * then the sandbox's listening sockets. On the stream go lines of JSON.
 *
 * To the gateway: first the connection's configuration, then any of {"ask": {system, prompt}},
 * {"download": {url, path, size_max}} and {"waited": true}, and at last {"close": N}. N is 0, or
 * the time limit of an agent that has run out of it. {"end_turn": N} says the same of an agent that
 * will be started again. If the agent has exited by itself, {"exited": its limit} precedes either.
 * {"go_live": true} answers a branch's "reached".
 * An "ask" with "once" is not tried again. All times are in milliseconds.
 * The configuration has
 *
 *   listeners             each socket's "kind": model, proxy, or service with name and address
 *   provider              name, api, url, url_is_whole, key_env or key_file, key_header, headers,
 *                         credentials, token_url, client_id, concurrency, retries
 *   models                each model that may be called, to its price or null
 *   model                 the arm's own among them
 *   reply_limits          for an "ask": some of those models, to the tokens that a reply may have
 *   budget, run_budget    calls, tokens, cost
 *   run                   the folder that keeps the run's spending
 *   steps                 "gateway", "reasoning" or "agent"
 *   record, replay        paths of files of calls
 *   record_streams, ...   for each of those two, the path of its long streams
 *   branch                with `replay`: the "call" at which it goes live, the agent's "time" until
 *                         then, whether replies are "paced" as they were, a "model", texts "said"
 *   hold                  no model answers: each call waits for longer than this "time", and if
 *                         "begun", has got the head of a reply
 *   allow, secrets        host patterns (util/hosts.h), and texts to redact
 *
 * From the gateway, each with its name in "event", and most with a "text":
 *
 *   ready                 the connection is being served
 *   step, friction        for the trial's record
 *   exact_message         beside a message step: its text unmasked, for the verifier
 *   ending                how the arm's model last ended: normal, refusal, length, malformed_call
 *   reply                 the next steps are of this "call", whose reply "took" so long to begin,
 *                         at that "clock" in microseconds; "replayed" is its number in a recording
 *   reached               a branch is at its step; "ids" as in gateway/alike.h
 *   said                  a message has been added to the conversation
 *   diverged              a replayed trial has left its recording
 *   budget, run_budget    a call was refused, as that budget is spent
 *   fault                 the trial is lost, and not through the agent's doing
 *   rate_limit            the provider has asked for fewer calls; the call is tried again
 *   excuse                to an "exited": a fault, unless the trial passes. With a "hold", only if
 *                         the agent also gives up on a connection that has this one.
 *   held                  with `hold`: the agent "gave up" on a call, or "waited"
 *   control               a control request is being sent
 *   answer, refused       to an "ask"; the second if it failed and a control did not
 *   downloaded            to a "download": the file is whole. One that fails gives a fault.
 *   unreached             the proxy was refused a host, or could not reach it
 *   waited                when asked: the "time" lost so far to the provider or a stalled gateway
 *   turn_ended            to an "end_turn", after any fault that ended that turn
 *   closed                last: calls, tokens, cost, reasoned */
#pragma once

#include "units.h"
#include "util/json.h"

#define GATEWAY_PATH PROGRAM_DIR "/trialbox-gateway"
#define LISTENERS_MAX 34
/* In place of a question's own prompt, to see whether its failure is the provider's. */
#define CONTROL_PROMPT "This is a test of the connection. Reply with the word OK."
/* Providers end a call after an hour. After a "close" or an "end_turn", the next event may take as
 * long. */
#define CALL_TIME_MAX (65 * MINUTE)

typedef struct {
    int fd;
    Buffer incoming, outgoing;
    size_t consumed, searched; /* of `incoming` */
    bool ended;
} Wire;

/* None of these waits. What can't be sent yet stays for the next wire_exchange. */
void wire_send(Wire *wire, const cJSON *message);
void wire_exchange(Wire *wire);
cJSON *wire_next(Wire *wire); /* nullptr until a whole line has come */
short wire_poll_events(const Wire *wire);
void wire_close(Wire *wire);

/* Both set errno. Receiving gives the count, 0 at the end, or -1. */
bool wire_send_descriptors(int socket, const int *fds, size_t count);
int wire_receive_descriptors(int socket, int fds[LISTENERS_MAX + 1]);
