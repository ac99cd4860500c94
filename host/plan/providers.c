/* Reading providers, prices and budgets. */
#include "plan/access.h"
#include "util/hosts.h"
#include "util/process.h"

#include <ctype.h>

static bool keep_api(Reader *reader, void *provider) {
    return read_choice(reader,
                       ARGV("anthropic", "openai", "openai-responses", "openai-chat", "gemini"),
                       &(int){0}) &&
           access_keep_name(reader, provider);
}

static bool keep_url(Reader *reader, void *provider) {
    AUTO_FREE char *text = NULL;
    Url url;
    if (!read_text(reader, &text))
        return false;
    if (!url_parse(text, &url) || strpbrk(url.path, "?# \t\r\n"))
        return fail(reader->error, "must be a URL such as \"https://llm.example.org\", with no "
                                   "user name or query");
    return access_keep_name(reader, provider);
}

/* It does not quote the value, which may be the key itself. */
static bool keep_key_variable(Reader *reader, void *provider) {
    const char *name = lua_tostring(reader->lua, -1);
    for (; name && *name; name++)
        if (!isalnum((unsigned char)*name) && *name != '_')
            return fail(reader->error, "must be the name of a variable, not the key itself");
    return access_keep_name(reader, provider);
}

static bool keep_amount(Reader *reader, void *target) {
    double number;
    return read_number(reader, &number) &&
           (number >= 0 || fail(reader->error, "may not be negative")) &&
           access_keep(reader, target, cJSON_CreateNumber(number));
}

static bool keep_provider(Reader *reader, void *providers) {
    static const Field fields[] = {
        {"api", keep_api, 0, false},
        {"url", keep_url, 0, false},
        {"key_env", keep_key_variable, 0, false},
        {"key_file", access_keep_path, 0, false},
        {"concurrency", access_keep_count, 0, false},
        {"retries", keep_amount, 0, false},
        {0},
    };
    static const struct {
        const char *name, *url, *key_env;
    } predefined[] = {
        {"anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"},
        {"openai", "https://api.openai.com", "OPENAI_API_KEY"},
        {"gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY"},
    };
    if (!access_keep_fields(reader, providers, fields))
        return false;
    const char *name = lua_tostring(reader->lua, -2);
    cJSON *provider = json_get(access_object(providers), name);
    json_set_text(provider, "name", name);
    json_set_number(provider, "concurrency", json_number(provider, "concurrency", 256));
    json_set_number(provider, "retries", json_number(provider, "retries", 6));
    for (size_t i = 0; i < LENGTH(predefined); i++) {
        if (!same_text(name, predefined[i].name))
            continue;
        if (!json_get(provider, "api"))
            json_set_text(provider, "api", name);
        if (json_get(provider, "url")) /* another address does not get the usual key */
            break;
        json_set_text(provider, "url", predefined[i].url);
        if (!json_get(provider, "key_env") && !json_get(provider, "key_file"))
            json_set_text(provider, "key_env", predefined[i].key_env);
    }
    if (json_get(provider, "key_env") && json_get(provider, "key_file"))
        return fail(reader->error, "give `key_env` or `key_file`, not both");
    return (json_get(provider, "api") && json_get(provider, "url")) ||
           fail(reader->error, "needs `api` and `url`");
}

bool read_providers(Reader *reader, void *providers) {
    return read_members(reader, keep_provider, providers);
}

#define RATE_FIELDS                                                                                \
    {"input", keep_amount, 0, true}, {"output", keep_amount, 0, true},                             \
        {"cached", keep_amount, 0, false}, {"cache_write", keep_amount, 0, false}, {               \
        "cache_write_hour", keep_amount, 0, false                                                  \
    }

static bool keep_long_price(Reader *reader, void *price) {
    static const Field fields[] = {{"above", access_keep_count, 0, true}, RATE_FIELDS, {0}};
    return access_keep_fields(reader, price, fields);
}

static bool keep_price(Reader *reader, void *prices) {
    static const Field fields[] = {RATE_FIELDS, {"long", keep_long_price, 0, false}, {0}};
    return access_keep_fields(reader, prices, fields);
}

bool read_prices(Reader *reader, void *prices) {
    return read_members(reader, keep_price, prices);
}

static bool keep_budget(Reader *reader, void *budgets) {
    static const Field fields[] = {{"tokens", access_keep_count, 0, false},
                                   {"cost", keep_amount, 0, false},
                                   {"calls", access_keep_count, 0, false},
                                   {0}};
    return access_keep_fields(reader, budgets, fields);
}

bool read_budgets(Reader *reader, void *budgets) {
    static const Field fields[] = {
        {"trial", keep_budget, 0, false}, {"run", keep_budget, 0, false}, {0}};
    return read_fields(reader, fields, budgets);
}

bool read_judge(Reader *reader, void *judge) {
    static const Field fields[] = {
        {"provider", access_keep_name, 0, true}, {"model", access_keep_name, 0, true}, {0}};
    return read_fields(reader, fields, judge);
}
