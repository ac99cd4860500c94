/* The host's side of trialbox-gateway (protocol.h). It is started by the first connection, and
 * again if it dies. Use it from fibers only. */
#pragma once

#include "gateway/protocol.h"
#include "util/fiber.h"

typedef struct GatewayConnection GatewayConnection;

/* Returns once the listeners are being served; the caller closes its copies. From then on the
 * calling fiber is woken whenever an event comes. */
GatewayConnection *gateway_open(const cJSON *config, const int *listeners, size_t count,
                                Error *error);
/* The next event, for the caller to free, or nullptr. It does not wait. If the gateway dies, that
 * gives a "fault" and a "closed". */
cJSON *gateway_next(GatewayConnection *connection);
/* The same, but waits until the deadline or a cancel. */
cJSON *gateway_await(GatewayConnection *connection, uint64_t deadline);
/* The milliseconds that its clients have lost to the provider or the gateway, since the last call.
 * It waits for the gateway's answer, and keeps other events for gateway_next. */
uint64_t gateway_take_waited(GatewayConnection *connection);
/* Waits until gateway_next has every event that the gateway has sent so far. */
void gateway_catch_up(GatewayConnection *connection);
void gateway_send(GatewayConnection *connection, const char *key, cJSON *value); /* frees `value` */
void gateway_free(GatewayConnection **connection);

/* Ends the gateway, once every connection has been freed. */
void gateway_stop(void);
/* Runs work that may use the gateway. Outside a fiber it gets a loop, and a gateway, of its own. */
void gateway_run(FiberBody body, void *argument);
