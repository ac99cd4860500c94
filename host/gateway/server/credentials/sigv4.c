#include "gateway/server/credentials/sigv4.h"

#include "util/encoding.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <strings.h>

typedef struct {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
} Hash;

static void add_hex(Buffer *out, Hash hash) {
    for (size_t i = 0; i < sizeof hash.bytes; i++)
        buffer_printf(out, "%02x", hash.bytes[i]);
}

static Hash hash_of(const Buffer *data) {
    Hash hash = {};
    SHA256((const unsigned char *)buffer_text(data), data->length, hash.bytes);
    return hash;
}

static Hash hmac(const void *key, size_t key_length, const char *text) {
    Hash hash = {};
    HMAC(EVP_sha256(), key, (int)key_length, (const unsigned char *)text, strlen(text), hash.bytes,
         nullptr);
    return hash;
}

static void add_escaped_anew(Buffer *out, const char *text, size_t length) {
    AUTO_BUFFER plain = {};
    percent_decode(&plain, text, length);
    percent_encode(out, buffer_text(&plain), plain.length, "");
}

/* Sorted by name, and then by value. A space sorts before all that an escaped name can hold, so it
 * stands for the "=" meanwhile. */
static void add_query(Buffer *out, const char *query) {
    AUTO_STRINGS pairs = {};
    for (size_t length; *(query += strspn(query, "&")); query += length) {
        Buffer pair = {};
        size_t name = strcspn(query, "=&"), value = name + (query[name] == '=');
        length = strcspn(query, "&");
        add_escaped_anew(&pair, query, name);
        buffer_add_char(&pair, ' ');
        add_escaped_anew(&pair, query + value, length - value);
        strings_take(&pairs, buffer_take(&pair));
    }
    strings_sort(&pairs);
    for (size_t i = 0; i < pairs.count; i++) {
        *strchrnul(pairs.items[i], ' ') = '=';
        buffer_printf(out, "%s%s", i ? "&" : "", pairs.items[i]);
    }
}

/* The values of all headers of this name, with commas between them and no needless space. */
static void add_values(Buffer *out, const Strings *headers, const char *name) {
    const char *comma = "";
    for (size_t i = 0, length = strlen(name); i < headers->count; i++) {
        if (strncasecmp(headers->items[i], name, length) != 0 || headers->items[i][length] != ':')
            continue;
        buffer_add_text(out, comma);
        comma = ",";
        const char *word = headers->items[i] + length + 1;
        for (const char *gap = ""; *(word += strspn(word, " \t")); word += strcspn(word, " \t")) {
            buffer_printf(out, "%s%.*s", gap, (int)strcspn(word, " \t"), word);
            gap = " ";
        }
    }
}

/* Adds the headers that AWS wants signed, and lists their names in `list`. */
static void add_headers(Buffer *out, const Strings *headers, Buffer *list) {
    AUTO_STRINGS names = {};
    for (size_t i = 0; i < headers->count; i++) {
        const char *header = headers->items[i], *value = strchrnul(header, ':');
        AUTO_FREE char *name = make_lower(format_text("%.*s", (int)(value - header), header));
        if ((starts_with(name, "x-amz-") || is_one_of(name, ARGV("host", "content-type"))) &&
            !strings_contain(&names, name))
            strings_add(&names, name);
    }
    strings_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        buffer_printf(out, "%s:", names.items[i]);
        add_values(out, headers, names.items[i]);
        buffer_add_char(out, '\n');
        buffer_printf(list, "%s%s", i ? ";" : "", names.items[i]);
    }
}

void sigv4_sign(const SignedRequest *request, const Token *token, Strings *headers) {
    AUTO_BUFFER canonical = {};
    AUTO_BUFFER body_hash = {};
    AUTO_BUFFER names = {};
    AUTO_BUFFER text = {};
    char date[sizeof "20270131T093000Z"], day[sizeof "20270131"];
    struct tm now;
    gmtime_r(&(time_t){time(nullptr)}, &now);
    strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", &now);
    strftime(day, sizeof day, "%Y%m%d", &now);
    const char *authority = strchrnul(request->url, ':') + strlen("://");
    const char *path = authority + strcspn(authority, "/?"), *query = strchrnul(path, '?');
    AUTO_FREE char *host = format_text("%.*s", (int)(path - authority), authority);
    add_hex(&body_hash, hash_of(request->body));
    provider_set_header(headers, "host", "", host);
    provider_set_header(headers, "x-amz-date", "", date);
    provider_set_header(headers, "x-amz-content-sha256", "", body_hash.data);
    if (token->session_token)
        provider_set_header(headers, "x-amz-security-token", "", token->session_token);

    buffer_printf(&canonical, "%s\n", request->method);
    percent_encode(&canonical, path, (size_t)(query - path), "/"); /* so, for a second time */
    buffer_add_char(&canonical, '\n');
    add_query(&canonical, *query ? query + 1 : query);
    buffer_add_char(&canonical, '\n');
    add_headers(&canonical, headers, &names);
    buffer_printf(&canonical, "\n%s\n%s", buffer_text(&names), buffer_text(&body_hash));

    AUTO_FREE char *scope =
        format_text("%s/%s/%s/aws4_request", day, request->region, request->service);
    AUTO_FREE char *secret = format_text("AWS4%s", token->secret);
    buffer_printf(&text, "AWS4-HMAC-SHA256\n%s\n%s\n", date, scope);
    add_hex(&text, hash_of(&canonical));
    const char *const chain[] = {request->region, request->service, "aws4_request", text.data};
    Hash hash = hmac(secret, strlen(secret), day);
    for (size_t i = 0; i < LENGTH(chain); i++)
        hash = hmac(hash.bytes, sizeof hash.bytes, chain[i]);

    buffer_resize(&text, 0);
    buffer_printf(&text, "Credential=%s/%s, SignedHeaders=%s, Signature=", token->key_id, scope,
                  buffer_text(&names));
    add_hex(&text, hash);
    provider_set_header(headers, "authorization", "AWS4-HMAC-SHA256 ", text.data);
}
