/* Relays a port in the sandbox to a service outside it, at a TCP address or a Unix socket. */
#include "gateway/server/connection.h"
#include "gateway/server/dial.h"

static int dial_service(Connection *connection, const cJSON *service, Error *error) {
    const char *address = json_text(service, "address", "");
    Host host;
    int fd = -1;
    if (*address == '/')
        fd = dial_unix(connection, address, error);
    else if (host_parse(address, strlen(address), &host))
        fd = dial_host(connection, &host, error);
    else
        error_set(error, "not an address");
    if (fd < 0)
        error_add_context(error, "the service \"%s\" is down: %s", json_text(service, "name", ""),
                          address);
    return fd;
}

void service_serve(Connection *connection, int fd, const cJSON *listener) {
    Error error;
    AUTO_CLOSE int service = dial_service(connection, listener, &error);
    AUTO_PEER client = {.connection = connection, .fd = fd};
    AUTO_PEER server = {.connection = connection, .fd = service};
    if (service >= 0)
        dial_relay(&client, &server, true);
    else if (!connection->closing)
        connection_report(connection, "fault", "%s", error.text);
}

bool services_probe(Connection *connection, Error *error) {
    JSON_EACH (listener, json_get(connection->config, "listeners")) {
        if (!json_get(listener, "address"))
            continue;
        AUTO_CLOSE int fd = dial_service(connection, listener, error);
        if (fd < 0)
            return false;
    }
    return true;
}
