/* The gateway's proxy, as a sandbox's programs find it. */
#pragma once

#include "gateway/client.h"
#include "sandbox/sandbox.h"

void proxy_add_variables(Strings *variables);
/* Has the gateway serve a sandbox that has just started, if the policy allows those hosts. */
GatewayConnection *proxy_open(Sandbox *sandbox, const Site *site, const Strings *allow,
                              Error *error);
