#include "gateway/server/dialects/clouds.h"

#include "util/encoding.h"

#define VERTEX_CLAUDE "/v1/publishers/anthropic/models/"
#define VERTEX_GEMINI "/v1/publishers/google/models/"

/* The makers' own dialects, but for where the model and the version are named. */
static Dialect hosted_claude, hosted_gemini;

static void write_vertex_question(cJSON *request, const char *system, const char *prompt) {
    anthropic_dialect.write_question(request, system, prompt);
    cJSON_DeleteItemFromObject(request, "model");
    json_set_text(request, "anthropic_version", "vertex-2023-10-16");
}

/* Only the reply shows that an ARN stands for a model that makes embeddings. */
static void read_invoked(const cJSON *body, Reply *reply) {
    if (json_get(body, "embedding") || json_get(body, "embeddings"))
        read_embeddings(body, "", reply);
    else
        anthropic_dialect.read_whole(body, reply);
}

/* A judge asks Claude on Bedrock through Converse, so the questions here are for Vertex. */
[[gnu::constructor]] static void derive_dialects(void) {
    hosted_claude = anthropic_dialect;
    hosted_claude.read_whole = read_invoked;
    hosted_claude.version_header = nullptr;
    hosted_claude.routes[0].path = VERTEX_CLAUDE "*:rawPredict";
    hosted_claude.write_question = write_vertex_question;
    hosted_gemini = gemini_dialect;
    hosted_gemini.routes[0].path = VERTEX_GEMINI "*:generateContent";
}

/* The first that matches counts. What `invoke` and `predict` take differs from model to model, so
 * they are served for those alone whose replies we can meter. An ARN need not name its model. */
static const struct {
    const char *api;
    const Dialect *dialect;
    Route route;
    const char *model_has[3];
} routes[] = {
    {"bedrock", &converse_dialect, {"POST", "/model/*/converse", ROUTE_GENERATES}, {}},
    {"bedrock", &converse_dialect, {"POST", "/model/*/converse-stream", ROUTE_GENERATES}, {}},
    {"bedrock", &converse_dialect, {"POST", "/model/*/count-tokens", ROUTE_COUNTS_TOKENS}, {}},
    {"bedrock", &converse_dialect, {"POST", "/model/*/invoke", ROUTE_EMBEDS}, {"embed"}},
    {"bedrock", &hosted_claude, {"POST", "/model/*/invoke", ROUTE_GENERATES}, {"claude", "arn:"}},
    {"bedrock",
     &hosted_claude,
     {"POST", "/model/*/invoke-with-response-stream", ROUTE_GENERATES},
     {"claude", "arn:"}},
    {"vertex",
     &hosted_claude,
     {"POST", VERTEX_CLAUDE "count-tokens:rawPredict", ROUTE_COUNTS_TOKENS},
     {}},
    {"vertex", &hosted_claude, {"POST", VERTEX_CLAUDE "*:rawPredict", ROUTE_GENERATES}, {}},
    {"vertex", &hosted_claude, {"POST", VERTEX_CLAUDE "*:streamRawPredict", ROUTE_GENERATES}, {}},
    {"vertex", &hosted_gemini, {"POST", VERTEX_GEMINI "*:generateContent", ROUTE_GENERATES}, {}},
    {"vertex",
     &hosted_gemini,
     {"POST", VERTEX_GEMINI "*:streamGenerateContent", ROUTE_GENERATES},
     {}},
    {"vertex", &hosted_gemini, {"POST", VERTEX_GEMINI "*:countTokens", ROUTE_COUNTS_TOKENS}, {}},
    {"vertex", &hosted_gemini, {"POST", VERTEX_GEMINI "*:embedContent", ROUTE_EMBEDS}, {}},
    {"vertex", &hosted_gemini, {"POST", VERTEX_GEMINI "*:batchEmbedContents", ROUTE_EMBEDS}, {}},
    {"vertex", &interactions_dialect, {"POST", "/v1/interactions", ROUTE_GENERATES}, {}},
    {"vertex", &hosted_gemini, {"POST", VERTEX_GEMINI "*:predict", ROUTE_EMBEDS}, {"embed"}},
};

/* Of a path on Vertex, what follows its version and any "/projects/P/locations/L". */
static const char *skip_place(const char *path) {
    int place = 0;
    path += starts_with(path, "/v1beta1/") ? strlen("/v1beta1")
            : starts_with(path, "/v1/")    ? strlen("/v1")
                                           : strlen(path);
    sscanf(path, "/projects/%*[^/]/locations/%*[^/]%n", &place);
    return path + place;
}

const Dialect *cloud_dialect_for_route(const char *api, const char *method, const char *path,
                                       const Route **route, char **model) {
    AUTO_BUFFER plain = {};
    if (same_text(api, "vertex")) {
        buffer_add_text(&plain, "/v1");
        path = skip_place(path);
    }
    percent_decode(&plain, path, strlen(path));
    for (size_t i = 0; i < LENGTH(routes); i++) {
        *route = &routes[i].route;
        if (same_text(routes[i].api, api) && same_text((*route)->method, method) &&
            (!*routes[i].model_has || has_words(buffer_text(&plain), routes[i].model_has)) &&
            route_matches((*route)->path, buffer_text(&plain), model))
            return routes[i].dialect;
    }
    return nullptr;
}

const Dialect *cloud_dialect_for_model(const char *api, const char *model) {
    if (same_text(api, "vertex"))
        return starts_with(model, "claude") ? &hosted_claude : &hosted_gemini;
    return same_text(api, "bedrock") ? &converse_dialect : nullptr;
}

void azure_make_path_plain(char **path) {
    const char *rest = *path;
    int deployment = 0;
    rest += starts_with(rest, "/openai/") ? strlen("/openai") : 0;
    rest += starts_with(rest, "/v1/") ? strlen("/v1") : 0;
    sscanf(rest, "/deployments/%*[^/]%n", &deployment);
    if (!deployment && !starts_with(*path, "/openai/"))
        return;
    AUTO_FREE char *old = *path;
    *path = format_text("/v1%s", rest + deployment);
}

char *cloud_path(const cJSON *provider, const char *path) {
    AUTO_BUFFER plain = {};
    Buffer out = {};
    if (member_is(provider, "api", "bedrock")) {
        percent_decode(&plain, path, strlen(path));
        const char *model = buffer_text(&plain) + strlen("/model/"), *action = strrchr(model, '/');
        buffer_add_text(&out, "/model/");
        percent_encode(&out, model, (size_t)(action - model), "");
        buffer_add_text(&out, action);
    } else if (member_is(provider, "api", "vertex")) {
        percent_decode(&plain, skip_place(path), strlen(skip_place(path)));
        buffer_add(&out, path, 1 + strcspn(path + 1, "/"));
        if (json_text(provider, "project", nullptr))
            buffer_printf(&out, "/projects/%s/locations/%s", json_text(provider, "project", ""),
                          json_text(provider, "region", "global"));
        percent_encode(&out, buffer_text(&plain), plain.length, "/:@");
    } else {
        buffer_add_text(&out, path);
    }
    return buffer_take(&out);
}
