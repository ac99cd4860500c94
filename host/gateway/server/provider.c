#include "gateway/server/provider.h"

#include "gateway/secret_file.h"
#include "gateway/server/dialects/clouds.h"
#include "units.h"
#include "util/redact.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <strings.h>

static Provider *providers;
static bool opening; /* a provider's credentials are being fetched, and it is not yet listed */

static const struct {
    const char *name;
    const Credentials *credentials;
} credential_kinds[] = {
    {"key", nullptr},
    {"codex", &codex_credentials},
    {"aws", &aws_credentials},
    {"google", &google_credentials},
    {"entra", &entra_credentials},
};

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

static bool open_credentials(Provider *provider, Error *error) {
    const char *name = json_text(provider->config, "credentials", "key");
    for (size_t i = 0; i < LENGTH(credential_kinds); i++) {
        if (!same_text(credential_kinds[i].name, name))
            continue;
        const Credentials *credentials = provider->credentials = credential_kinds[i].credentials;
        if (!(credentials && credentials->reads_key_file) &&
            !read_key(provider->config, &provider->key, error))
            return false;
        if (provider->key)
            redactions_add(&provider->redactions, provider->key);
        return !credentials || !credentials->open || credentials->open(provider, error);
    }
    return fail(error, "there are no credentials of the kind \"%s\"", name);
}

Provider *provider_find(const cJSON *config, Error *error) {
    const char *name = json_text(config, "name", "");
    while (opening)
        fiber_wait(clock_now() + SECOND / 100);
    for (Provider *known = providers; known; known = known->next)
        if (same_text(json_text(known->config, "name", ""), name))
            return known;
    Provider *provider = allocate(1, sizeof *provider);
    *provider = (Provider){.next = providers,
                           .config = cJSON_Duplicate(config, true),
                           .limit = json_number(config, "concurrency", 1)};
    url_parse(json_text(provider->config, "url", ""), &provider->url);
    opening = true;
    bool opened = open_credentials(provider, error);
    opening = false;
    if (opened)
        return providers = provider;
    cJSON_Delete(provider->config);
    strings_free(&provider->redactions);
    free(provider->key);
    free(provider->credentials_state);
    free(provider);
    return fail_within_as(nullptr, error, "provider \"%s\"", name);
}

static bool starts_with_version(const char *path) {
    return starts_with(path, "/v") && isdigit((unsigned char)path[2]);
}

/* The route's own version is left out if the base URL has one, or if `url_is_whole` says so. */
char *provider_url(const Provider *provider, const char *route, const char *query) {
    AUTO_FREE char *served_at = cloud_path(provider->config, route);
    const char *path = served_at;
    const char *base = json_text(provider->config, "url", "");
    const char *own_query = base + strcspn(base, "?"), *end = own_query;
    bool whole = json_flag(provider->config, "url_is_whole");
    for (const char *at = provider->url.path; at && at < end; at++)
        whole |= starts_with_version(at);
    while (end > base && end[-1] == '/')
        end--;
    if (whole && starts_with_version(path))
        path += 1 + strcspn(path + 1, "/");
    bool both = *own_query && *query;
    return format_text("%.*s%s%s%s%s", (int)(end - base), base, path, own_query, both ? "&" : "",
                       query + both);
}

void provider_set_header(Strings *headers, const char *name, const char *prefix,
                         const char *value) {
    size_t length = strlen(name);
    Strings kept = {};
    for (size_t i = 0; i < headers->count; i++)
        if (strncasecmp(headers->items[i], name, length) != 0 || headers->items[i][length] != ':')
            strings_add(&kept, headers->items[i]);
    strings_take(&kept, format_text("%s: %s%s", name, prefix, value));
    strings_free(headers);
    *headers = kept;
}

bool provider_authorize(Provider *provider, Connection *connection, const char *method,
                        const char *url, const Buffer *body, Strings *headers, Error *error) {
    const char *key_header = json_text(provider->config, "key_header", "authorization");
    bool authorized = true;
    JSON_EACH (header, json_get(provider->config, "headers"))
        provider_set_header(headers, header->string, "", json_as_text(header));
    if (provider->credentials)
        authorized = provider->credentials->authorize(provider, connection, method, url, body,
                                                      headers, error);
    else if (provider->key)
        provider_set_header(headers, key_header,
                            same_text(key_header, "authorization") ? "Bearer " : "", provider->key);
    for (size_t i = 0; i < provider->redactions.count; i++)
        if (!strings_contain(&connection->redactions, provider->redactions.items[i]))
            strings_add(&connection->redactions, provider->redactions.items[i]);
    return authorized;
}

bool provider_forget_credentials(Provider *provider) {
    if (!provider->credentials || !provider->credentials->forget)
        return false;
    provider->credentials->forget(provider);
    return true;
}

static void wake_first(const Provider *provider) {
    if (provider->queue_length)
        fiber_wake(provider->queue[0]);
}

bool provider_enter(Provider *provider, const Connection *connection,
                    bool (*wait)(void *context, uint64_t until), void *context) {
    bool open = !connection->closing;
    *APPEND(provider->queue, provider->queue_length) = fiber_current();
    while (open &&
           (provider->queue[0] != fiber_current() || provider->active + 1 > provider->limit ||
            clock_now() < provider->paused_until)) {
        wait(context, clock_now() < provider->paused_until ? provider->paused_until : NEVER);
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
