#include "gateway/server/provider.h"

#include "gateway/secret_file.h"
#include "units.h"
#include "util/redact.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>

static Provider *providers;

static bool read_key(const cJSON *config, char **key, Error *error) {
    const char *variable = json_text(config, "key_env", nullptr);
    const char *path = json_text(config, "key_file", nullptr);
    AUTO_BUFFER text = {};
    if (!variable && !path)
        return true;
    if (variable && getenv(variable))
        buffer_add_text(&text, getenv(variable));
    else if (variable)
        return fail(error, "its key should be in the variable %s, which is not set", variable);
    else if (!secret_file_read(path, 16 * KIB, &text, error))
        return fail_within(error, "its key");
    while (text.length && isspace((unsigned char)text.data[text.length - 1]))
        buffer_resize(&text, text.length - 1);
    for (size_t i = 0; i < text.length; i++)
        if (!isgraph((unsigned char)text.data[i]))
            return fail(error, "its key in %s must be one word of ASCII", path ? path : variable);
    if (!text.length)
        return fail(error, "its key in %s is empty", path ? path : variable);
    *key = buffer_take(&text);
    return true;
}

Provider *provider_find(const cJSON *config, Error *error) {
    const char *name = json_text(config, "name", "");
    for (Provider *known = providers; known; known = known->next)
        if (same_text(json_text(known->config, "name", ""), name))
            return known;
    char *key = nullptr;
    if (!read_key(config, &key, error))
        return fail_within_as(nullptr, error, "provider \"%s\"", name);
    Provider *provider = allocate(1, sizeof *provider);
    *provider = (Provider){.next = providers,
                           .config = cJSON_Duplicate(config, true),
                           .key = key,
                           .limit = json_number(config, "concurrency", 1)};
    url_parse(json_text(provider->config, "url", ""), &provider->url);
    if (key)
        redactions_add(&provider->redactions, key);
    return providers = provider;
}

/* If the base URL has a version, such as /v1, that replaces the one at the start of `path`. */
char *provider_url(const Provider *provider, const char *path, const char *query) {
    const char *base = json_text(provider->config, "url", "");
    size_t length = strlen(base);
    bool versioned = false;
    for (const char *at = provider->url.path; at && (at = strstr(at, "/v")); at++)
        versioned |= isdigit((unsigned char)at[2]) != 0;
    while (length && base[length - 1] == '/')
        length--;
    return format_text("%.*s%s%s", (int)length, base, versioned ? strchr(path + 1, '/') : path,
                       query);
}

static void wake_first(const Provider *provider) {
    if (provider->queue_length)
        fiber_wake(provider->queue[0]);
}

bool provider_enter(Provider *provider, const Connection *connection) {
    bool open = !connection->closing;
    *APPEND(provider->queue, provider->queue_length) = fiber_current();
    while (open &&
           (provider->queue[0] != fiber_current() || provider->active + 1 > provider->limit ||
            clock_now() < provider->paused_until)) {
        fiber_wait(clock_now() < provider->paused_until ? provider->paused_until : NEVER);
        open = !connection->closing;
    }
    size_t place = 0;
    while (provider->queue[place] != fiber_current())
        place++;
    memmove(provider->queue + place, provider->queue + place + 1,
            (--provider->queue_length - place) * sizeof(Fiber *));
    provider->active += open;
    wake_first(provider);
    return open;
}

void provider_leave(Provider *provider, bool succeeded) {
    assert(provider->active >= 1);
    provider->active--;
    if (succeeded)
        provider->limit = fmin(provider->limit + 1 / sqrt(provider->limit),
                               json_number(provider->config, "concurrency", 1));
    wake_first(provider);
}

void provider_back_off(Provider *provider, uint64_t pause) {
    provider->limit = fmax(1, fmin(provider->limit, provider->active / 2));
    if (clock_now() + pause > provider->paused_until)
        provider->paused_until = clock_now() + pause;
}
