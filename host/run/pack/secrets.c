#include "run/pack/secrets.h"

#include "rootfs/inputs/repo.h"
#include "util/files.h"
#include "util/redact.h"

#include <ctype.h>
#include <fnmatch.h>

#define SECRET_SIZE_MAX (64 * KIB)
#define GUESSED_LENGTH_MIN 12
#define KEY_LENGTH_MAX 512
#define KEY_CHARACTERS ALPHANUMERIC "-_"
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

/* Keys of well-known forms: a mark, and then between `least` and `most` of these characters. */
static const struct KeyForm {
    const char *mark, *characters;
    size_t least, most;
} key_forms[] = {
    {"sk-ant-", KEY_CHARACTERS, 20, KEY_LENGTH_MAX},
    {"sk-proj-", KEY_CHARACTERS, 20, KEY_LENGTH_MAX},
    {"sk-svcacct-", KEY_CHARACTERS, 20, KEY_LENGTH_MAX},
    {"sk-or-v1-", ALPHANUMERIC, 64, 64},
    {"sk-", ALPHANUMERIC, 48, 48},
    {"AIza", KEY_CHARACTERS, 35, 35},
    {"AKIA", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 16, 16},
    {"ghp_", ALPHANUMERIC, 36, 36},
    {"gho_", ALPHANUMERIC, 36, 36},
    {"github_pat_", KEY_CHARACTERS, 40, KEY_LENGTH_MAX},
    {"glpat-", KEY_CHARACTERS, 20, KEY_LENGTH_MAX},
    {"hf_", ALPHANUMERIC, 34, 34},
    {"xoxb-", KEY_CHARACTERS, 20, KEY_LENGTH_MAX},
};

/* `start` is a mark in `text`. Amazon's manuals, and its libraries, are full of example keys. */
static bool is_key(const struct KeyForm *form, const char *text, const char *start) {
    const char *rest = start + strlen(form->mark);
    if (start > text && isalnum((unsigned char)start[-1]))
        return false;
    size_t length = strspn(rest, form->characters);
    return length >= form->least && length <= form->most && !isalnum((unsigned char)rest[length]) &&
           !memmem(rest, length, "EXAMPLE", strlen("EXAMPLE"));
}

static uint16_t first_two(const char *text) {
    uint16_t pair;
    memcpy(&pair, text, sizeof pair);
    return pair;
}

/* One pass finds the places where any mark may start, as a search for each would take seconds for
 * an image. */
static bool check_keys(const Buffer *data, Error *error) {
    static bool starts_mark[UINT16_MAX + 1];
    const struct KeyForm *forms_end = key_forms + LENGTH(key_forms);
    for (const struct KeyForm *form = key_forms; form < forms_end; form++)
        starts_mark[first_two(form->mark)] = true;
    const char *text = buffer_text(data), *end = text + data->length;
    for (const char *at = text; at < end; at++) {
        if (!starts_mark[first_two(at)])
            continue;
        for (const struct KeyForm *form = key_forms; form < forms_end; form++)
            if (starts_with(at, form->mark) && is_key(form, text, at))
                return fail(error, "it has what looks like an API key (%s…)" GUESS_ADVICE,
                            form->mark);
    }
    return true;
}

static bool check_urls(const char *text, Error *error) {
    size_t line = 1;
    for (const char *c = text; *c; line += *c++ == '\n')
        if (starts_with(c, "://") && starts_with_password(c + strlen("://")))
            return fail(error, "line %zu has a URL with a password" GUESS_ADVICE, line);
    return true;
}

/* A block is searched together with the end of the one before it, which `window` keeps. */
static bool check_block(const Screen *screen, Buffer *window, const char *data, size_t length,
                        Error *error) {
    buffer_drop_front(window, window->length - smaller(window->length, screen->longest));
    buffer_add(window, data, length);
    return check_values(screen, window->data, window->length, error) &&
           (!screen->guess || check_keys(window, error));
}

static bool check_inflated(void *context, const char *data, size_t length, Error *error) {
    Screen *screen = context;
    return check_block(screen, &screen->inflated_window, data, length, error) ||
           fail_within(error, "%s",
                       screen->inflater.is_git ? "in git's history" : "when gunzipped");
}

/* A .git/config, as in an image, has the URL that its repo came from. */
static bool inspect(Inspector *inspector, uint64_t offset, const char *data, size_t length,
                    Error *error) {
    Screen *screen = (Screen *)inspector;
    if (!offset) {
        buffer_resize(&screen->window, 0);
        buffer_resize(&screen->inflated_window, 0);
        inflater_start(&screen->inflater, data, length);
    }
    return check_block(screen, &screen->window, data, length, error) &&
           (offset || !screen->guess || !starts_with(screen->window.data, "[core]") ||
            check_urls(screen->window.data, error)) &&
           inflater_add(&screen->inflater, data, length, check_inflated, screen, error);
}

bool screen_start(Screen *screen, const Plan *plan, bool guess, Error *error) {
    *screen = (Screen){.inspector.inspect = inspect, .guess = guess, .longest = KEY_LENGTH_MAX};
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
            (!screen->guess ||
             (check_keys(plain, error) && (!is_code || check_urls(buffer_text(plain), error))))) ||
           fail_within(error, "%s", path);
}

void screen_free(Screen *screen) {
    strings_free(&screen->values);
    strings_free(&screen->names);
    strings_free(&screen->urls);
    buffer_free(&screen->window);
    buffer_free(&screen->inflated_window);
    inflater_free(&screen->inflater);
}
