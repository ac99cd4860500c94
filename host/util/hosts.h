/* Hosts, and the patterns with which experiments and policies allow them: "example.org",
 * "*.example.org" (its subdomains), "10.0.0.5", "[fd00::5]" or "*", each with an optional ":PORT".
 */
#pragma once

#include "util/json.h"

#include <netinet/in.h>

typedef struct {
    char name[256]; /* in lower case, with no final dot or brackets; an address in its usual form */
    uint16_t port;  /* 0 if none was given */
} Host;

bool host_parse(const char *text, size_t length, Host *host);
bool host_parse_pattern(const char *text, Host *pattern);
char *host_format(const Host *host); /* the caller frees it */
bool host_is_address(const Host *host);
/* Whether the pattern allows all that `host`, which may be a pattern too, stands for. */
bool host_covers(const Host *pattern, const Host *host);

typedef struct {
    bool secure;
    Host host;        /* with the scheme's port if none was given */
    const char *path; /* within the text: all that follows the host */
} Url;

/* Takes http and https, with no user name. */
bool url_parse(const char *text, Url *url);

/* False for loopback, private, link-local, multicast and reserved addresses, also where they are
 * wrapped in IPv6. */
bool address_is_public(const struct sockaddr *address);
/* As a host with a port. An IPv4 address that is mapped into IPv6 reads as IPv4. */
Host address_host(const struct sockaddr *address);
