/* A sandbox's connections other than to models: the HTTP proxy, and local services. */
#pragma once

#include "gateway/server/connection.h"

void proxy_serve(Connection *connection, int fd, const cJSON *listener);
void service_serve(Connection *connection, int fd, const cJSON *listener);
/* Whether each of the link's services takes a connection. */
bool services_probe(Connection *connection, Error *error);
