#include "gateway/server/dial.h"
#include "gateway/server/proxy.h"

static int dial_service(Link *link, const cJSON *service, Error *error) {
    const char *address = json_text(service, "address", "");
    Host host;
    int fd = -1;
    if (*address == '/')
        fd = dial_unix(link, address, error);
    else if (host_parse(address, strlen(address), &host))
        fd = dial_host(link, &host, error);
    else
        error_set(error, "not an address");
    if (fd < 0)
        error_add_context(error, "the service \"%s\" is down: %s", json_text(service, "name", ""),
                          address);
    return fd;
}

void service_serve(Link *link, int fd, const cJSON *listener) {
    Error error;
    AUTO_CLOSE int service = dial_service(link, listener, &error);
    AUTO_PEER near = {.link = link, .fd = fd};
    AUTO_PEER far = {.link = link, .fd = service};
    if (service >= 0)
        dial_relay(&near, &far, true);
    else if (!link->closing)
        link_report(link, "fault", "%s", error.text);
}

bool services_probe(Link *link, Error *error) {
    JSON_EACH (listener, json_get(link->config, "listeners")) {
        if (!json_get(listener, "address"))
            continue;
        AUTO_CLOSE int fd = dial_service(link, listener, error);
        if (fd < 0)
            return false;
    }
    return true;
}
