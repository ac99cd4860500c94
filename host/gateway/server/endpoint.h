/* A link's model endpoint. */
#pragma once

#include "gateway/server/connection.h"

bool endpoint_open(Connection *connection, Error *error);
void endpoint_serve(Connection *connection, int fd, const cJSON *listener);
/* A question from the host, for a judge. `fd` is unused. */
void endpoint_ask(Connection *connection, int fd, const cJSON *question);
/* Returns the totals for the "closed" event. The link need not have an endpoint. */
cJSON *endpoint_close(Connection *connection);
