#include "gateway/server/credentials/token.h"

#include "gateway/server/dial.h"
#include "units.h"
#include "util/encoding.h"
#include "util/process.h"
#include "util/redact.h"

#include <ctype.h>
#include <math.h>

#define FETCH_TIMEOUT MINUTE
#define TOKEN_LENGTH_MAX (16 * KIB)
/* A token is fetched anew when it has this long left, or half of its life if that is less. */
#define EARLY_SECONDS 300
#define RETRY_SECONDS 30 /* after a failure, while the old token is still good */

typedef struct {
    Token token;
    time_t refresh_at;
    bool fetching;
    Error failure; /* of the last fetch */
    Fiber **waiters;
    size_t waiter_count;
} Kept;

static void token_free(Token *token) {
    free(token->secret);
    free(token->key_id);
    free(token->session_token);
    free(token->quota_project);
    *token = (Token){};
}

static bool is_good(const Token *token) {
    return token->secret && (!token->expires || time(nullptr) < token->expires);
}

/* Each of its parts goes into a header. */
static bool check(const Token *token, Error *error) {
    const char *const parts[] = {token->secret, token->key_id, token->session_token,
                                 token->quota_project};
    if (!token->secret || !*token->secret)
        return fail(error, "the credentials that were found have no secret or token");
    for (size_t i = 0; i < LENGTH(parts); i++)
        for (size_t at = 0; parts[i] && parts[i][at]; at++)
            if (!isgraph((unsigned char)parts[i][at]) || at == TOKEN_LENGTH_MAX)
                return fail(error, "each part of the credentials must be one word of ASCII, of at "
                                   "most 16 KiB");
    return is_good(token) || fail(error, "the credentials that were found have expired");
}

static void refresh(Provider *provider, Kept *kept, TokenFetch fetch) {
    Token fresh = {};
    kept->fetching = true;
    if (fetch(provider, &fresh, &kept->failure) && check(&fresh, &kept->failure)) {
        redactions_add(&provider->redactions, fresh.secret);
        if (fresh.session_token)
            redactions_add(&provider->redactions, fresh.session_token);
        token_free(&kept->token);
        kept->token = fresh;
        kept->refresh_at =
            fresh.expires - (time_t)fmin(EARLY_SECONDS, difftime(fresh.expires, time(nullptr)) / 2);
        kept->failure = (Error){.code = EAGAIN, .text = "its credentials expired as they came"};
    } else {
        token_free(&fresh);
        kept->refresh_at = time(nullptr) + RETRY_SECONDS;
        redact_bytes(&provider->redactions, kept->failure.text, strlen(kept->failure.text));
    }
    kept->fetching = false;
    while (kept->waiter_count)
        fiber_wake(kept->waiters[--kept->waiter_count]);
}

const Token *token_get(Provider *provider, TokenFetch fetch, Error *error) {
    if (!provider->credentials_state)
        provider->credentials_state = allocate(1, sizeof(Kept));
    Kept *kept = provider->credentials_state;
    bool due = !is_good(&kept->token) || (kept->token.expires && time(nullptr) >= kept->refresh_at);
    if (due && !kept->fetching)
        refresh(provider, kept, fetch);
    while (kept->fetching && !is_good(&kept->token)) {
        *APPEND(kept->waiters, kept->waiter_count) = fiber_current();
        fiber_wait(NEVER);
    }
    if (is_good(&kept->token))
        return &kept->token;
    *error = kept->failure;
    return nullptr;
}

bool token_open(Provider *provider, Error *error) {
    return token_get(provider, provider->credentials->fetch, error);
}

bool token_authorize(Provider *provider, const Connection *, const char *, const char *,
                     const Buffer *, Strings *headers, Error *error) {
    const Token *token = token_get(provider, provider->credentials->fetch, error);
    if (!token)
        return false;
    provider_set_header(headers, "authorization", "Bearer ", token->secret);
    if (token->quota_project)
        provider_set_header(headers, "x-goog-user-project", "", token->quota_project);
    return true;
}

void token_forget(Provider *provider) {
    Kept *kept = provider->credentials_state;
    if (kept)
        token_free(&kept->token);
}

char *copy_unless_null(const char *text) {
    return text ? copy_text(text) : nullptr;
}

void form_add(Buffer *form, const char *name, const char *value) {
    buffer_printf(form, "%s%s=", form->length ? "&" : "", name);
    percent_encode(form, value, strlen(value), "");
}

bool token_post(Transfer *transfer, const char *url, const char *type, const Buffer *body,
                Error *error) {
    AUTO_STRINGS headers = {};
    Url parsed;
    if (!url_parse(url, &parsed))
        return fail(error, "\"%.200s\" is not a URL", url);
    strings_take(&headers, format_text("content-type: %s", type));
    transfer_start(transfer, url, dial_upstream(&parsed.host, parsed.secure), &headers, body);
    uint64_t deadline = clock_now() + FETCH_TIMEOUT;
    while (!transfer->done && clock_now() < deadline &&
           transfer->body.length <= CREDENTIALS_SIZE_MAX)
        fiber_wait(deadline);
    transfer_stop(transfer);
    if (transfer->body.length > CREDENTIALS_SIZE_MAX)
        return fail(error, "the reply of %s is over 1 MiB", url);
    return (transfer->done && !*transfer->error) ||
           fail_code(error, EAGAIN, "%s: %s", url,
                     *transfer->error ? transfer->error : "no reply within a minute");
}

bool token_request(const char *url, const Buffer *form, Token *token, Error *error) {
    AUTO(transfer_free) Transfer transfer = {};
    if (!token_post(&transfer, url, "application/x-www-form-urlencoded", form, error))
        return false;
    AUTO_JSON *reply = json_parse(buffer_text(&transfer.body), transfer.body.length, IGNORED);
    const char *secret = json_text(reply, "access_token", nullptr);
    if (transfer.status != 200 || !secret)
        return fail_code(
            error, transfer.status == 429 || transfer.status >= 500 ? EAGAIN : 0,
            "%s gave no token: HTTP %ld: %.400s", url, transfer.status,
            json_text(reply, "error_description", json_text(reply, "error", "no reason")));
    token->secret = copy_text(secret);
    token->expires =
        time(nullptr) + (time_t)fmax(0, fmin(json_number(reply, "expires_in", 3600), 1e6));
    return true;
}

bool token_run(const char *const *argv, Buffer *output, Error *error) {
    AUTO(process_result_free) ProcessResult result = {};
    Program program = {.argv = argv, .own_group = true};
    uint64_t deadline = clock_now() + FETCH_TIMEOUT;
    if (!process_capture(&program, nullptr, deadline, &result, error))
        return false;
    if (result.status && clock_now() >= deadline)
        return fail_code(error, EAGAIN, "it did not end within a minute");
    const char *said = buffer_text(&result.errors);
    if (!process_check(&program, result.status, said + strspn(said, "\n"), error)) {
        error->code = EAGAIN; /* it may have failed to reach its own service */
        return false;
    }
    if (result.output.length > CREDENTIALS_SIZE_MAX)
        return fail(error, "it printed over 1 MiB");
    buffer_add(output, buffer_text(&result.output), result.output.length);
    return true;
}
