/* A served sandbox: a trial on a fiber of its own, whose agent's part is to wait while the client's
 * requests use its sandboxes. That part ends at `verify`, at `stop`, when its time is up, or when
 * its sandbox is lost. The trial then goes on as any other. */
#pragma once

#include "run/serve/plans.h"
#include "run/serve/server.h"
#include "run/trial.h"

typedef struct Served Served;

/* served.c. Keeps the agent's part of the request's `sandbox` from ending until served_leave. When
 * it is due to end, the request is cancelled. */
Served *served_enter(ClientRequest *request, Error *error);
/* Returns `done`. If the request failed since the sandbox has ended, the error then says that. */
bool served_leave(Served *served, ClientRequest *request, bool done, Error *error);
Trial *served_trial(const Served *served); /* between those two */
/* The limit that has been hit since the last call: "memory", "pids" or nullptr. */
const char *served_take_limit(Served *served, const Container *container);
void served_forget_all(void);

/* visit.c. A request's use of the sandbox or container that it names, as its user. */
typedef struct {
    ClientRequest *request;
    Served *served;
    Trial *trial;
    const Container *container; /* or nullptr */
    Sandbox *channel;
    char *path; /* its `path` or `cwd`, made absolute */
    Strings variables;
} Visit;

typedef bool VisitWork(Visit *visit, cJSON *result, Error *error);

/* With `stops_itself`, the work watches fiber_cancelled. Else a cancel breaks off its channel. */
bool visit_sandbox(ClientRequest *request, VisitWork *work, bool stops_itself, cJSON *result,
                   Error *error);
