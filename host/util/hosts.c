#include "util/hosts.h"

#include "units.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

static bool parse_port(const char *text, uint16_t *port) {
    uint64_t number = 0;
    if (*text && (*text != ':' || !parse_count(text + 1, &number) || !number || number > 65535))
        return false;
    *port = (uint16_t)number;
    return true;
}

bool host_parse(const char *text, size_t length, Host *host) {
    char copy[sizeof host->name + 8] = {};
    *host = (Host){};
    if (length >= sizeof copy || memchr(text, 0, length))
        return false;
    for (size_t i = 0; i < length; i++)
        copy[i] = (char)tolower((unsigned char)text[i]);
    char *bracket = strchr(copy, ']');
    if (*copy == '[' && bracket) {
        struct in6_addr address;
        *bracket = '\0';
        return inet_pton(AF_INET6, copy + 1, &address) == 1 &&
               inet_ntop(AF_INET6, &address, host->name, sizeof host->name) &&
               parse_port(bracket + 1, &host->port);
    }
    size_t size = strspn(copy, "abcdefghijklmnopqrstuvwxyz0123456789-_.");
    if (!size || size >= sizeof host->name || *copy == '.' || strstr(copy, ".."))
        return false;
    memcpy(host->name, copy, size - (copy[size - 1] == '.'));
    return parse_port(copy + size, &host->port);
}

bool host_parse_pattern(const char *text, Host *pattern) {
    if (*text != '*')
        return host_parse(text, strlen(text), pattern);
    AUTO_FREE char *plain = format_text("x%s", text + 1);
    if (!strchr(".:", text[1]) || !host_parse(plain, strlen(plain), pattern))
        return false;
    pattern->name[0] = '*';
    return text[1] != '.' || pattern->name[1];
}

char *host_format(const Host *host) {
    AUTO_BUFFER text = {};
    buffer_printf(&text, strchr(host->name, ':') ? "[%s]" : "%s", host->name);
    if (host->port)
        buffer_printf(&text, ":%u", host->port);
    return buffer_take(&text);
}

bool host_is_address(const Host *host) {
    struct in_addr unused;
    return strchr(host->name, ':') || inet_pton(AF_INET, host->name, &unused) == 1;
}

bool host_covers(const Host *pattern, const Host *host) {
    if (pattern->port && pattern->port != host->port)
        return false;
    if (pattern->name[0] != '*')
        return same_text(pattern->name, host->name);
    size_t suffix = strlen(pattern->name + 1), length = strlen(host->name);
    return !suffix || (length > suffix && !host_is_address(host) &&
                       same_text(host->name + length - suffix, pattern->name + 1));
}

bool url_parse(const char *text, Url *url) {
    url->secure = strncasecmp(text, "https://", 8) == 0;
    if (!url->secure && strncasecmp(text, "http://", 7) != 0)
        return false;
    const char *host = text + (url->secure ? 8 : 7);
    url->path = host + strcspn(host, "/?#");
    if (!host_parse(host, (size_t)(url->path - host), &url->host))
        return false;
    if (!url->host.port)
        url->host.port = url->secure ? 443 : 80;
    return true;
}

static bool is_public_ipv4(const uint8_t *bytes) {
    static const struct {
        uint32_t start, bits;
    } reserved[] = {{0x00000000, 8},  {0x0a000000, 8},  {0x64400000, 10}, {0x7f000000, 8},
                    {0xa9fe0000, 16}, {0xac100000, 12}, {0xc0000000, 24}, {0xc0a80000, 16},
                    {0xc6120000, 15}, {0xe0000000, 3},  {0xa83f8110, 32} /* Azure's host */};
    uint32_t address;
    memcpy(&address, bytes, sizeof address);
    for (size_t i = 0; i < LENGTH(reserved); i++)
        if ((ntohl(address) ^ reserved[i].start) >> (32 - reserved[i].bits) == 0)
            return false;
    return true;
}

bool address_is_public(const struct sockaddr *address) {
    static const uint8_t nat64[12] = {0, 0x64, 0xff, 0x9b}, teredo[4] = {0x20, 1, 0, 0};
    if (address->sa_family == AF_INET)
        return is_public_ipv4((const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr);
    const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
    const uint8_t *bytes = six->s6_addr;
    if (IN6_IS_ADDR_V4MAPPED(six) || memcmp(bytes, nat64, sizeof nat64) == 0)
        return is_public_ipv4(bytes + 12);
    if (bytes[0] == 0x20 && bytes[1] == 2) /* 6to4 */
        return is_public_ipv4(bytes + 2);
    return bytes[0] >> 5 == 1 && memcmp(bytes, teredo, sizeof teredo) != 0;
}

Host address_host(const struct sockaddr *address) {
    const struct sockaddr_in *four = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)address;
    Host host = {.port = ntohs(four->sin_port)};
    if (address->sa_family == AF_INET)
        inet_ntop(AF_INET, &four->sin_addr, host.name, sizeof host.name);
    else if (IN6_IS_ADDR_V4MAPPED(&six->sin6_addr))
        inet_ntop(AF_INET, six->sin6_addr.s6_addr + 12, host.name, sizeof host.name);
    else
        inet_ntop(AF_INET6, &six->sin6_addr, host.name, sizeof host.name);
    return host;
}
