/* AWS's credentials, in the order in which its own tools look: variables, then a profile. A profile
 * that is more than keys or a command is left to the `aws` program. */
#include "gateway/server/credentials/sigv4.h"
#include "util/files.h"

#include <ctype.h>

static char *trim(char *text) {
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Adds the settings of one section of an INI file, as NAME=VALUE. The file need not exist. */
static bool read_section(const char *path, const char *section, Strings *settings, Error *error) {
    AUTO_BUFFER text = {};
    if (!file_read(path, CREDENTIALS_SIZE_MAX, &text, error))
        return error->code == ENOENT;
    bool inside = false;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        line = trim(line);
        if (*line == '[') {
            line[strcspn(line, "]")] = '\0';
            inside = same_text(trim(line + 1), section);
        } else if (inside && *line != '#' && *line != ';' && strchr(line, '=')) {
            const char *name = make_lower(trim(strsep(&line, "=")));
            strings_set_variable(settings, name, trim(line));
        }
    }
    return true;
}

static bool read_time(const char *text, time_t *time) {
    struct tm parts = {};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return false;
    rest += strspn(rest, ".0123456789");
    if (*rest && !strptime(rest, "%z", &parts))
        return false;
    long offset = parts.tm_gmtoff;
    *time = timegm(&parts) - offset;
    return true;
}

/* Runs a program that prints what a `credential_process` does. */
static bool ask(const char *const *argv, Token *token, Error *error) {
    AUTO_BUFFER output = {};
    if (!token_run(argv, &output, error))
        return false;
    AUTO_JSON *printed = json_parse(buffer_text(&output), output.length, IGNORED);
    const char *expiration = json_text(printed, "Expiration", nullptr);
    token->key_id = copy_unless_null(json_text(printed, "AccessKeyId", nullptr));
    token->secret = copy_unless_null(json_text(printed, "SecretAccessKey", nullptr));
    token->session_token = copy_unless_null(json_text(printed, "SessionToken", nullptr));
    if (!token->key_id || !token->secret)
        return fail(error, "it printed no JSON with AccessKeyId and SecretAccessKey");
    return !expiration || read_time(expiration, &token->expires) ||
           fail(error, "its Expiration is not a time such as 2027-01-31T09:30:00Z");
}

static bool fetch_from_profile(const char *profile, Token *token, Error *error) {
    AUTO_FREE char *usual_config = format_text("%s/.aws/config", variable_or("HOME", ""));
    AUTO_FREE char *usual_keys = format_text("%s/.aws/credentials", variable_or("HOME", ""));
    AUTO_FREE char *section = format_text("profile %s", profile);
    AUTO_STRINGS settings = {};
    const char *config = variable_or("AWS_CONFIG_FILE", usual_config);
    const char *keys = variable_or("AWS_SHARED_CREDENTIALS_FILE", usual_keys);
    if ((same_text(profile, "default") && !read_section(config, profile, &settings, error)) ||
        !read_section(config, section, &settings, error) ||
        !read_section(keys, profile, &settings, error))
        return false;
    bool plain = !variable_or("AWS_WEB_IDENTITY_TOKEN_FILE", nullptr);
    for (size_t i = 0; i < settings.count; i++)
        plain &= !starts_with_any(settings.items[i], ARGV("role_arn=", "sso_", "login_session="));
    const char *key_id = strings_get_variable(&settings, "aws_access_key_id");
    const char *command = strings_get_variable(&settings, "credential_process");
    if (plain && key_id) {
        token->key_id = copy_text(key_id);
        token->secret = copy_unless_null(strings_get_variable(&settings, "aws_secret_access_key"));
        token->session_token =
            copy_unless_null(strings_get_variable(&settings, "aws_session_token"));
        return token->secret ||
               fail(error, "the AWS profile \"%s\" has no aws_secret_access_key", profile);
    }
    if (plain && command)
        return ask(ARGV("/bin/sh", "-c", command), token, error) ||
               fail_within(error, "the credential_process of the AWS profile \"%s\"", profile);
    return ask(ARGV("aws", "configure", "export-credentials", "--format", "process"), token,
               error) ||
           fail_within(
               error,
               "found no AWS credentials in AWS_BEARER_TOKEN_BEDROCK, in AWS_ACCESS_KEY_ID, "
               "in the profile \"%s\" of %s and %s, or by `aws configure export-credentials`",
               profile, keys, config);
}

static bool fetch(const Provider *, Token *token, Error *error) {
    if ((token->secret = copy_unless_null(variable_or("AWS_BEARER_TOKEN_BEDROCK", nullptr))))
        return true;
    if (!(token->key_id = copy_unless_null(variable_or("AWS_ACCESS_KEY_ID", nullptr))))
        return fetch_from_profile(variable_or("AWS_PROFILE", "default"), token, error);
    token->secret = copy_unless_null(variable_or("AWS_SECRET_ACCESS_KEY", nullptr));
    token->session_token = copy_unless_null(variable_or("AWS_SESSION_TOKEN", nullptr));
    return token->secret ||
           fail(error, "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not");
}

static bool authorize(Provider *provider, const Connection *, const char *method, const char *url,
                      const Buffer *body, Strings *headers, Error *error) {
    const Token *token = token_get(provider, fetch, error);
    const char *service =
        strstr(provider->url.host.name, "bedrock-mantle") ? "bedrock-mantle" : "bedrock";
    SignedRequest request = {method, url, json_text(provider->config, "region", ""), service, body};
    if (token && token->key_id)
        sigv4_sign(&request, token, headers);
    else if (token)
        provider_set_header(headers, "authorization", "Bearer ", token->secret);
    return token;
}

const Credentials aws_credentials = {
    .fetch = fetch, .open = token_open, .authorize = authorize, .forget = token_forget};
