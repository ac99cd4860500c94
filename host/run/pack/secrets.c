#include "run/pack/secrets.h"

#include "rootfs/inputs/repo.h"
#include "util/files.h"
#include "util/redact.h"

#include <ctype.h>
#include <fnmatch.h>

#define SECRET_SIZE_MAX (64 * KIB)
#define GUESSED_LENGTH_MIN 12
#define TOKEN_LENGTH_MIN 16
#define GUESS_ADVICE "; if that is no secret, pack with --no-guess"

/* Takes over `name`. */
static void add_value(Screen *screen, const char *value, char *name) {
    redactions_add(&screen->values, value);
    while (screen->names.count < screen->values.count) {
        size_t length = strlen(screen->values.items[screen->names.count]);
        screen->longest = length > screen->longest ? length : screen->longest;
        strings_add(&screen->names, name);
    }
    free(name);
}

/* `required` is an item of the plan's `credentials`. */
static void add_required(Screen *screen, const cJSON *required) {
    AUTO_BUFFER value = {};
    const char *variable = json_text(required, "env", nullptr),
               *name = json_text(required, "name", "");
    if (variable && getenv(variable))
        buffer_add_text(&value, getenv(variable));
    else if (!file_read(json_text(required, "file", ""), SECRET_SIZE_MAX, &value, IGNORED))
        return;
    while (value.length && isspace((unsigned char)value.data[value.length - 1]))
        buffer_resize(&value, value.length - 1);
    add_value(screen, buffer_text(&value),
              json_get(required, "url") ? format_text("the key of the provider %s", name)
                                        : format_text("the value of the secret %s", name));
}

/* A password; or a token in place of the user's name, or in the query. */
static void add_repo(Screen *screen, const char *url) {
    AUTO_FREE char *public = url_without_secret(url);
    AUTO_STRINGS secrets = {};
    if (same_text(url, public) || strings_contain(&screen->urls, url))
        return;
    strings_add(&screen->urls, url);
    url_list_secrets(url, &secrets);
    for (size_t n = 0; n < secrets.count; n++)
        add_value(screen, secrets.items[n], format_text("a credential for %s", public));
}

static void add_guessed_variables(Screen *screen) {
    for (char **variable = environ; *variable; variable++) {
        const char *value = strchrnul(*variable, '=');
        AUTO_FREE char *name = format_text("%.*s", (int)(value - *variable), *variable);
        if (strlen(value) > GUESSED_LENGTH_MIN && value[1] != '/' &&
            fnmatch("?(*_)@(KEY|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS)?(_*)", name,
                    FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            add_value(screen, value + 1,
                      format_text("the value of your variable %s" GUESS_ADVICE, name));
    }
}

static bool check_values(const Screen *screen, const char *data, size_t length, Error *error) {
    for (size_t i = 0; i < screen->values.count; i++)
        if (memmem(data, length, screen->values.items[i], strlen(screen->values.items[i])))
            return fail(error, "it holds %s", screen->names.items[i]);
    return true;
}

/* A password for the trial's own loopback opens nothing elsewhere. */
static bool starts_with_password(const char *host) {
    size_t length = strcspn(host, "/ \t\r\n\"'");
    const char *at = memrchr(host, '@', length), *colon = memchr(host, ':', length);
    return at && colon && colon + 1 < at && !strchr("$%{<", colon[1]) &&
           !starts_with(at + 1, "localhost") && !starts_with(at + 1, "127.");
}

static bool starts_with_token(const char *text) {
    for (const char *const *mark = ARGV("sk-ant-", "sk-proj-", "AIza", "AKIA", "ghp_", "gho_",
                                        "github_pat_", "glpat-", "xoxb-");
         *mark; mark++) {
        if (!starts_with(text, *mark))
            continue;
        size_t length = 0;
        for (const char *c = text + strlen(*mark);
             length < TOKEN_LENGTH_MIN && (isalnum((unsigned char)*c) || *c == '-' || *c == '_');
             c++)
            length++;
        return length == TOKEN_LENGTH_MIN;
    }
    return false;
}

static bool check_looks(const char *text, Error *error) {
    size_t line = 1;
    for (const char *c = text; *c; line += *c++ == '\n') {
        if (starts_with(c, "://") && starts_with_password(c + strlen("://")))
            return fail(error, "line %zu has a URL with a password" GUESS_ADVICE, line);
        if ((c == text || !isalnum((unsigned char)c[-1])) && starts_with_token(c))
            return fail(error, "line %zu has what looks like an API key" GUESS_ADVICE, line);
    }
    return true;
}

/* A clone that is used as a fixture brings its .git/config, with the URL that it came from. */
static bool inspect(Inspector *inspector, uint64_t offset, const char *data, size_t length,
                    Error *error) {
    Screen *screen = (Screen *)inspector;
    Buffer *seam = &screen->seam;
    size_t edge = smaller(length, screen->longest);
    if (!offset && screen->guess && length > strlen("[core]") && starts_with(data, "[core]")) {
        AUTO_BUFFER settings = {};
        buffer_add(&settings, data, length);
        if (!check_looks(settings.data, error))
            return false;
    }
    if (offset)
        buffer_add(seam, data, edge);
    if ((offset && !check_values(screen, seam->data, seam->length, error)) ||
        !check_values(screen, data, length, error))
        return false;
    buffer_resize(seam, 0);
    buffer_add(seam, data + length - edge, edge);
    return true;
}

bool screen_start(Screen *screen, const Plan *plan, bool guess, Error *error) {
    *screen = (Screen){.inspector.inspect = inspect, .guess = guess};
    AUTO_JSON *credentials = plan_call(plan, "credentials", nullptr, error);
    JSON_EACH (required, json_get(credentials, "required"))
        add_required(screen, required);
    JSON_EACH (url, json_get(credentials, "urls"))
        add_repo(screen, url->valuestring);
    if (guess)
        add_guessed_variables(screen);
    return credentials;
}

static void replace_all(Buffer *text, const char *old, const char *new) {
    AUTO_BUFFER rest = *text;
    *text = (Buffer){};
    const char *from = buffer_text(&rest), *end = from + rest.length;
    for (const char *found; (found = memmem(from, (size_t)(end - from), old, strlen(old)));
         from = found + strlen(old)) {
        buffer_add(text, from, (size_t)(found - from));
        buffer_add_text(text, new);
    }
    buffer_add(text, from, (size_t)(end - from));
}

/* Whole, and also up to its host alone, for an experiment that joins a URL from two parts. */
static void strip_url(Buffer *text, const char *url) {
    const char *host = strstr(url, "://") + strlen("://");
    AUTO_FREE char *start =
        format_text("%.*s", (int)(host - url + (ptrdiff_t)strcspn(host, "/")), url);
    for (const char *const *form = ARGV(url, start); *form; form++) {
        AUTO_FREE char *public = url_without_secret(*form);
        replace_all(text, *form, public);
    }
}

bool screen_source(const Screen *screen, const char *path, Buffer *text, Error *error) {
    for (size_t i = 0; i < screen->urls.count; i++)
        strip_url(text, screen->urls.items[i]);
    AUTO_BUFFER unzipped = {};
    const Buffer *plain = text;
    if (starts_with(buffer_text(text), "\x1f\x8b")) {
        buffer_add(&unzipped, text->data, text->length);
        gunzip(&unzipped, IGNORED);
        plain = &unzipped;
    }
    bool is_code = fnmatch("*.lua", path, 0) == 0;
    return (check_values(screen, buffer_text(plain), plain->length, error) &&
            (!screen->guess || !is_code || check_looks(buffer_text(plain), error))) ||
           fail_within(error, "%s", path);
}

void screen_free(Screen *screen) {
    strings_free(&screen->values);
    strings_free(&screen->names);
    strings_free(&screen->urls);
    buffer_free(&screen->seam);
}
