/* The model API that a connection offers its sandbox or judge. It holds calls to their budgets. The
 * connection owns its Endpoint from endpoint_open, even one that fails, to endpoint_close. */
#pragma once

#include "gateway/server/connection.h"

bool endpoint_open(Connection *connection, Error *error);
void endpoint_serve(Connection *connection, int fd, const cJSON *listener);
/* A question from the host, for a judge. `fd` is unused. */
void endpoint_ask(Connection *connection, int fd, const cJSON *question);
/* Returns the totals for the "closed" event. The connection need not have an endpoint. */
cJSON *endpoint_close(Connection *connection);
