/* Microsoft Entra's tokens, for Azure: those of a service principal with a secret, or else whatever
 * the `az` program is logged in as. */
#include "gateway/server/credentials/token.h"

#include <math.h>

/* `az` before 2.54 does not say when a token expires, but gives none with less than this left. */
#define AZ_SECONDS 300

/* Microsoft Foundry's routes have one scope, and Azure OpenAI's older ones another. */
static const char *scope_of(const Provider *provider) {
    return strstr(provider->url.path, "/openai/v1") || strstr(provider->url.path, "/anthropic")
               ? "https://ai.azure.com/.default"
               : "https://cognitiveservices.azure.com/.default";
}

static bool fetch_with_secret(const char *secret, const char *scope, Token *token, Error *error) {
    const char *tenant = variable_or("AZURE_TENANT_ID", nullptr);
    const char *client = variable_or("AZURE_CLIENT_ID", nullptr);
    const char *host = variable_or("AZURE_AUTHORITY_HOST", "login.microsoftonline.com");
    if (!tenant || !client)
        return fail(error, "it needs AZURE_TENANT_ID and AZURE_CLIENT_ID too");
    AUTO_FREE char *url =
        format_text("%s%s%s%s/oauth2/v2.0/token", strstr(host, "://") ? "" : "https://", host,
                    host[strlen(host) - 1] == '/' ? "" : "/", tenant);
    AUTO_BUFFER form = {};
    form_add(&form, "grant_type", "client_credentials");
    form_add(&form, "client_id", client);
    form_add(&form, "client_secret", secret);
    form_add(&form, "scope", scope);
    return token_request(url, &form, token, error);
}

static bool fetch(const Provider *provider, Token *token, Error *error) {
    const char *secret = variable_or("AZURE_CLIENT_SECRET", nullptr), *scope = scope_of(provider);
    AUTO_BUFFER output = {};
    if (secret)
        return fetch_with_secret(secret, scope, token, error) ||
               fail_within(error, "AZURE_CLIENT_SECRET");
    if (!token_run(ARGV("az", "account", "get-access-token", "--scope", scope, "--output", "json"),
                   &output, error))
        return fail_within(error, "found no Entra credentials in AZURE_CLIENT_SECRET, or by `az "
                                  "account get-access-token`");
    AUTO_JSON *printed = json_parse(buffer_text(&output), output.length, IGNORED);
    double expires = json_number(printed, "expires_on", (double)(time(nullptr) + AZ_SECONDS));
    token->secret = copy_unless_null(json_text(printed, "accessToken", nullptr));
    token->expires = (time_t)fmax(1, fmin(expires, 1e12));
    return token->secret || fail(error, "`az account get-access-token` printed no accessToken");
}

const Credentials entra_credentials = {
    .fetch = fetch, .open = token_open, .authorize = token_authorize, .forget = token_forget};
