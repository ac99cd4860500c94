/* Google's application default credentials. A service account's key and a user's login are traded
 * for a token here; every other kind is left to the `gcloud` program. */
#include "gateway/server/credentials/token.h"
#include "util/encoding.h"
#include "util/files.h"

#include <openssl/pem.h>

#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define ASSERTION_SECONDS 3600
/* gcloud does not say when a token expires, but gives none with less than this left. */
#define GCLOUD_SECONDS 200

static void add_json(Buffer *jwt, const cJSON *part) {
    AUTO_BUFFER text = {};
    json_print(&text, part);
    base64_encode(jwt, text.data, text.length, BASE64_URL);
}

static bool add_signature(Buffer *jwt, const char *pem, Error *error) {
    unsigned char signature[2048];
    size_t length = sizeof signature;
    BIO *input = BIO_new_mem_buf(pem, -1);
    /* Given a passphrase, it does not ask the terminal for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(input, nullptr, nullptr, (char[]){""});
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = key && EVP_PKEY_is_a(key, "RSA") &&
              EVP_DigestSignInit(context, nullptr, EVP_sha256(), nullptr, key) == 1 &&
              EVP_DigestSign(context, signature, &length, (const unsigned char *)jwt->data,
                             jwt->length) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(input);
    if (!ok)
        return fail(error, "its private_key is not an RSA key");
    buffer_add_char(jwt, '.');
    base64_encode(jwt, signature, length, BASE64_URL);
    return true;
}

/* RFC 7523 */
static bool fetch_for_service_account(const cJSON *file, Token *token, Error *error) {
    AUTO_JSON *header = cJSON_CreateObject();
    AUTO_JSON *claims = cJSON_CreateObject();
    AUTO_BUFFER jwt = {};
    AUTO_BUFFER form = {};
    time_t now = time(nullptr);
    json_set_text(header, "alg", "RS256");
    json_set_text(header, "typ", "JWT");
    json_set_copy(header, "kid", json_get(file, "private_key_id"));
    json_set_copy(claims, "iss", json_get(file, "client_email"));
    json_set_text(claims, "scope", SCOPE);
    json_set_text(claims, "aud", TOKEN_URL);
    json_set_number(claims, "iat", (double)now);
    json_set_number(claims, "exp", (double)(now + ASSERTION_SECONDS));
    add_json(&jwt, header);
    buffer_add_char(&jwt, '.');
    add_json(&jwt, claims);
    if (!add_signature(&jwt, json_text(file, "private_key", ""), error))
        return false;
    form_add(&form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    form_add(&form, "assertion", jwt.data);
    return token_request(json_text(file, "token_uri", TOKEN_URL), &form, token, error);
}

static bool fetch_for_user(const cJSON *file, Token *token, Error *error) {
    static const char *const keys[] = {"client_id", "client_secret", "refresh_token"};
    AUTO_BUFFER form = {};
    form_add(&form, "grant_type", "refresh_token");
    for (size_t i = 0; i < LENGTH(keys); i++)
        form_add(&form, keys[i], json_text(file, keys[i], ""));
    return token_request(json_text(file, "token_uri", TOKEN_URL), &form, token, error);
}

static bool ask_gcloud(Token *token, Error *error) {
    AUTO_BUFFER output = {};
    if (!token_run(ARGV("gcloud", "auth", "application-default", "print-access-token"), &output,
                   error))
        return false;
    token->secret = format_text("%.*s", (int)strcspn(output.data, "\r\n"), output.data);
    token->expires = time(nullptr) + GCLOUD_SECONDS;
    return true;
}

static bool fetch(const Provider *, Token *token, Error *error) {
    AUTO_FREE char *folder = format_text("%s/.config/gcloud", variable_or("HOME", ""));
    AUTO_FREE char *usual =
        path_join(variable_or("CLOUDSDK_CONFIG", folder), "application_default_credentials.json");
    const char *path = variable_or("GOOGLE_APPLICATION_CREDENTIALS", usual);
    AUTO_BUFFER text = {};
    if (!file_read(path, CREDENTIALS_SIZE_MAX, &text, error)) {
        if (path != usual || error->code != ENOENT)
            return fail_within(error, "Google's credentials");
        return ask_gcloud(token, error) ||
               fail_within(error,
                           "found no Google credentials in GOOGLE_APPLICATION_CREDENTIALS, in %s, "
                           "or by `gcloud auth application-default print-access-token`",
                           path);
    }
    /* The parser's error could quote a secret. */
    AUTO_JSON *file = json_parse(buffer_text(&text), text.length, IGNORED);
    const char *type = json_text(file, "type", nullptr);
    token->quota_project = copy_unless_null(
        variable_or("GOOGLE_CLOUD_QUOTA_PROJECT", json_text(file, "quota_project_id", nullptr)));
    bool ok = !type                                ? fail(error, "it is not JSON with a \"type\"")
              : same_text(type, "service_account") ? fetch_for_service_account(file, token, error)
              : same_text(type, "authorized_user") ? fetch_for_user(file, token, error)
                                                   : ask_gcloud(token, error);
    return ok || fail_within(error, "Google's credentials in %s", path);
}

const Credentials google_credentials = {
    .fetch = fetch, .open = token_open, .authorize = token_authorize, .forget = token_forget};
