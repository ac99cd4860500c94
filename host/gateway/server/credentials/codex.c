/* The ChatGPT login that `codex login` keeps in auth.json, which is the provider's `key_file`.
 *
 * A refresh token can be used once, and the reply holds the next. So the login is lost if two
 * programs refresh it together, or if a reply is not saved. Hence a refresh takes a lock, reads the
 * file again, and makes room for the new one before it asks; and it does not stop for a connection
 * that closes. A copy that was sent from another machine is never refreshed. */
#include "gateway/secret_file.h"
#include "gateway/server/credentials/token.h"
#include "units.h"
#include "util/files.h"
#include "util/redact.h"

#include <math.h>
#include <sodium.h>
#include <sys/file.h>

#define FILE_SIZE_MAX (64 * KIB)
#define EXPIRY_MARGIN_SECONDS 60
#define LOCK_TIMEOUT (2 * MINUTE) /* a refresh takes at most one */
#define LOCK_PAUSE (SECOND / 20)

typedef struct {
    cJSON *file;
    bool is_copy;
    char *refused;        /* an access token that got a 401 */
    uint64_t fresh_until; /* 401s to calls with the token before may still come, and mean nothing */
} Login;

static const char *token_in(const cJSON *file, const char *name) {
    return json_text(json_get(file, "tokens"), name, "");
}

static bool is_token(const char *text) {
    return *text && !text[strspn(text, ALPHANUMERIC "-._~+/=")];
}

static cJSON *parse_login(const char *text) {
    cJSON *file = json_parse(text, strlen(text), IGNORED); /* its error might quote a token */
    if (!is_token(token_in(file, "access_token")))
        json_free(&file);
    return file;
}

static cJSON *read_login(const char *path, Error *error) {
    AUTO_BUFFER text = {};
    if (!file_read(path, FILE_SIZE_MAX, &text, error))
        return fail_within_as(nullptr, error, "it needs the file that `codex login` writes");
    cJSON *file = parse_login(buffer_text(&text));
    return file ? file
                : fail_as(nullptr, error, "%s holds no ChatGPT login; run `codex login`", path);
}

/* Takes over `file`. */
static void use_login(Provider *provider, cJSON *file) {
    Login *login = provider->credentials_state;
    cJSON_Delete(login->file);
    login->file = file;
    JSON_EACH (token, json_get(file, "tokens"))
        redactions_add(&provider->redactions, json_as_text(token));
}

static bool open_login(Provider *provider, Error *error) {
    const char *path = json_text(provider->config, "key_file", "");
    AUTO_FREE char *variable = secret_file_variable(path);
    const char *sent_text = getenv(variable);
    cJSON *here = read_login(path, error), *sent = sent_text ? parse_login(sent_text) : nullptr;
    /* The machines of a cluster may share the sender's home. */
    bool is_copy =
        sent && !(here && same_text(token_in(here, "account_id"), token_in(sent, "account_id")));
    json_free(is_copy ? &here : &sent);
    if (!here && !sent)
        return false;
    Login *login = provider->credentials_state = allocate(1, sizeof *login);
    login->is_copy = is_copy;
    use_login(provider, is_copy ? sent : here);
    return true;
}

/* When a JSON web token ends, in seconds since 1970; never, for any other. */
static double expiry_of(const char *token) {
    const char *claims = strchr(token, '.');
    size_t length = claims ? strcspn(++claims, ".=") : 0;
    AUTO_FREE char *text = allocate(length + 1, 1);
    if (!claims || sodium_base642bin((unsigned char *)text, length, claims, length, nullptr,
                                     nullptr, nullptr, sodium_base64_VARIANT_URLSAFE_NO_PADDING))
        return INFINITY;
    AUTO_JSON *parsed = json_parse(text, strlen(text), IGNORED);
    return json_number(parsed, "exp", INFINITY);
}

static bool is_usable(const Login *login) {
    const char *token = token_in(login->file, "access_token");
    return clock_now() < login->fresh_until ||
           (!(login->refused && same_text(token, login->refused)) &&
            (double)time(nullptr) + EXPIRY_MARGIN_SECONDS < expiry_of(token));
}

static void forget_login(Provider *provider) {
    Login *login = provider->credentials_state;
    if (clock_now() < login->fresh_until)
        return;
    free(login->refused);
    login->refused = copy_text(token_in(login->file, "access_token"));
}

static cJSON *ask_for_tokens(const Provider *provider, const char *refresh_token, Error *error) {
    const char *address = json_text(provider->config, "token_url", "");
    AUTO_JSON *request = cJSON_CreateObject();
    AUTO_BUFFER body = {};
    AUTO(transfer_free) Transfer transfer = {};
    Url url = {};
    url_parse(address, &url);
    json_set_copy(request, "client_id", json_get(provider->config, "client_id"));
    json_set_text(request, "grant_type", "refresh_token");
    json_set_text(request, "refresh_token", refresh_token);
    json_print(&body, request);
    if (!token_post(&transfer, address, "application/json", &body, error))
        return nullptr;
    cJSON *reply = json_parse(buffer_text(&transfer.body),
                              smaller(transfer.body.length, FILE_SIZE_MAX), IGNORED);
    if (transfer.status == 200 && is_token(json_text(reply, "access_token", "")))
        return reply;
    cJSON_Delete(reply);
    if (transfer.status == 400 || transfer.status == 401)
        error_set(error, "%s refused it; run `codex login`", url.host.name);
    else
        error_set_code(error, EAGAIN, "%s gave HTTP %ld and no token", url.host.name,
                       transfer.status);
    return nullptr;
}

static void take_tokens(Provider *provider, const cJSON *reply) {
    Login *login = provider->credentials_state;
    cJSON *file = cJSON_Duplicate(login->file, true);
    for (const char *const *name = ARGV("access_token", "refresh_token", "id_token"); *name; name++)
        if (*json_text(reply, *name, ""))
            json_set_copy(json_get(file, "tokens"), *name, json_get(reply, *name));
    json_set_text(file, "last_refresh", format_now().text);
    use_login(provider, file);
    login->fresh_until = clock_now() + MINUTE;
}

/* Takes up what another program has saved. Returns whether that will do. */
static bool reread(Provider *provider, const char *path, Error *error) {
    cJSON *file = read_login(path, error);
    if (!file) {
        error->code = EAGAIN; /* Codex may be writing it */
        return false;
    }
    use_login(provider, file);
    return is_usable(provider->credentials_state);
}

static bool refresh_locked(Provider *provider, const char *path, Error *error) {
    const Login *login = provider->credentials_state;
    AUTO_FREE char *next_path = format_text("%s.trialbox-new", path);
    *error = (Error){};
    if (reread(provider, path, error) || error->code)
        return !error->code;
    AUTO_CLOSE int next =
        open(next_path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (next < 0 || (errno = posix_fallocate(next, 0, FILE_SIZE_MAX)))
        return fail_errno(error, "%s", next_path);
    AUTO_JSON *reply = ask_for_tokens(provider, token_in(login->file, "refresh_token"), error);
    if (!reply) {
        unlink(next_path);
        return reread(provider, path, IGNORED); /* Codex itself takes no lock */
    }
    take_tokens(provider, reply);
    AUTO_BUFFER text = {};
    json_print_indented(&text, login->file);
    return (write_all(next, text.data, text.length) && ftruncate(next, (off_t)text.length) == 0 &&
            fsync(next) == 0 && rename(next_path, path) == 0) ||
           fail_errno(error, "can't put %s in the place of the old login", next_path);
}

static bool refresh(Provider *provider, const Connection *connection, Error *error) {
    const Login *login = provider->credentials_state;
    const char *named = json_text(provider->config, "key_file", "");
    if (login->is_copy)
        return fail(error, "this machine has only a copy; use Codex where the run was started, "
                           "and resume it");
    AUTO_FREE char *path = realpath(named, nullptr);
    if (!path)
        return fail_errno(error, "%s", named);
    AUTO_FREE char *lock_path = format_text("%s.trialbox-lock", path);
    AUTO_CLOSE int lock = open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    uint64_t deadline = clock_now() + LOCK_TIMEOUT;
    while (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (lock < 0 || errno != EWOULDBLOCK)
            return fail_errno(error, "%s", lock_path);
        if (connection->closing || clock_now() > deadline)
            return fail_code(error, EAGAIN, "another program holds %s", lock_path);
        fiber_wait(clock_now() + LOCK_PAUSE);
        if (is_usable(login))
            return true;
    }
    return refresh_locked(provider, path, error);
}

static bool authorize(Provider *provider, const Connection *connection, const char *, const char *,
                      const Buffer *, Strings *headers, Error *error) {
    const Login *login = provider->credentials_state;
    if (!is_usable(login) && !refresh(provider, connection, error))
        return fail_within(error, "can't refresh the ChatGPT login");
    const char *account = token_in(login->file, "account_id");
    provider_set_header(headers, "authorization", "Bearer ", token_in(login->file, "access_token"));
    if (is_token(account))
        provider_set_header(headers, "chatgpt-account-id", "", account);
    return true;
}

const Credentials codex_credentials = {
    .reads_key_file = true, .open = open_login, .authorize = authorize, .forget = forget_login};
