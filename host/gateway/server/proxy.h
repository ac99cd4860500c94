/* A sandbox's traffic other than to models: the HTTP proxy, and services outside the sandbox. The
 * first two functions are ConnectionJobs, each for one accepted socket. */
#pragma once

#include "gateway/server/connection.h"

void proxy_serve(Connection *connection, int fd, const cJSON *listener);
void service_serve(Connection *connection, int fd, const cJSON *listener);
/* Whether each of the connection's services can be reached. */
bool services_probe(Connection *connection, Error *error);
