/* Which requests may go to the provider with the real key. */
#include "gateway/server/call.h"

#include "gateway/server/dialects/clouds.h"

#include <strings.h>

static bool check_model_name(const ModelCall *call, const char *name, Error *error) {
    return json_get(json_get(call->connection->config, "models"), name) ||
           fail(error,
                "blocked a call to the model \"%.100s\", which is not this arm's; to allow it, "
                "give the agent: extra_models = { \"%.100s\" }",
                name, name);
}

long call_validate_route(ModelCall *call, const char *method, const char *target, Error *error) {
    static const char *const queries[] = {"?alt=sse", "?beta=true"};
    const char *api = call->connection->endpoint->api, *query = target + strcspn(target, "?");
    call->path = format_text("%.*s", (int)(query - target), target);
    azure_make_path_plain(&call->path);
    call->query = "";
    for (size_t i = 0; i < LENGTH(queries); i++)
        if (strstr(query, queries[i] + 1))
            call->query = queries[i];
    call->dialect = dialect_for_route(api, method, call->path, &call->route, &call->model);
    if (call->dialect)
        return !call->model || check_model_name(call, call->model, error) ? 200 : 403;
    return fail_as(404, error, "%.20s %.200s is not a model route of the %s API", method,
                   call->path, api);
}

/* Some servers match keys without regard to case. */
static bool is_key(const cJSON *member, const char *key) {
    return member->string && strcasecmp(member->string, key) == 0;
}

static bool is_key_among(const cJSON *member, const char *const *keys) {
    while (*keys && !is_key(member, *keys))
        keys++;
    return *keys;
}

/* A list of tools, or a single one. */
static const char *find_server_side_tool(const Dialect *dialect, const cJSON *tools) {
    const char *found = nullptr;
    if (cJSON_IsArray(tools)) {
        for (const cJSON *tool = tools->child; tool && !found; tool = tool->next)
            found = find_server_side_tool(dialect, tool);
    } else if (is_given(tools) && !dialect->is_local_tool(tools)) {
        found = json_text(tools, "type",
                          tools->child && tools->child->string ? tools->child->string : "tools");
    }
    return found;
}

static bool is_fetched_url(const cJSON *node) {
    const char *text = json_as_text(node);
    if (!*text || starts_with(text, "data:"))
        return false;
    if (is_key(node, "file_data")) /* which may also be plain base64 */
        return strchr(text, ':');
    return is_key_among(node, ARGV("url", "image_url", "file_url", "video_url", "audio_url",
                                   "document_url", "uri", "fileUri", "file_uri"));
}

/* Searches a message for a tool that the provider would run, or a URL that it would fetch. URLs
 * within a tool's arguments and results, in citations or in a browser's tabs are only data to it.
 */
static const char *search_message(const Dialect *dialect, const cJSON *node) {
    if (is_key_among(node, ARGV("input", "args", "arguments", "response", "json", "annotations",
                                "citations", "action", "actions", "tabs", "state_changes")) ||
        (is_key(node, "result") && cJSON_IsObject(node)))
        return nullptr;
    if (is_key(node, "tools") || is_key(node, "definition"))
        return find_server_side_tool(dialect, node);
    const char *found = is_fetched_url(node) ? node->string : nullptr;
    for (const cJSON *child = node->child; child && !found; child = child->next)
        found = search_message(dialect, child);
    return found;
}

/* An agent could get round its `allow` list by having the provider search or fetch for it. Returns
 * the name of what asks for that in the request, or nullptr. */
static const char *find_server_side_access(const Dialect *dialect, const cJSON *request) {
    const char *found = nullptr;
    for (const cJSON *member = request->child; member && !found; member = member->next) {
        if (is_key_among(member, dialect->server_side_keys) && is_given(member) &&
            !cJSON_IsFalse(member))
            found = member->string;
        else if (is_key(member, "tools"))
            found = find_server_side_tool(dialect, member);
        else if (!member->string || is_key_among(member, ARGV("requests", "generateContentRequest",
                                                              "generate_content_request")))
            found = find_server_side_access(dialect, member); /* Google nests whole requests */
        else if (is_key(member, dialect->history) ||
                 is_key_among(member, ARGV("input", "inputs", "content", "instructions", "system",
                                           "systemInstruction", "system_instruction")))
            for (const cJSON *item = member->child; item && !found; item = item->next)
                found = search_message(dialect, item);
    }
    return found;
}

/* A router's fallbacks, and a tool that asks a second model, may only name the arm's models. */
static bool check_other_models(const ModelCall *call, Error *error) {
    JSON_EACH (name, json_get(call->request, "models"))
        if (!check_model_name(call, json_as_text(name), error))
            return false;
    JSON_EACH (tool, json_get(call->request, "tools")) {
        const char *name =
            json_text(tool, "model", json_text(json_get(tool, "parameters"), "model", nullptr));
        if (name && strstr(json_text(tool, "type", ""), "advisor") &&
            !check_model_name(call, name, error))
            return false;
    }
    return true;
}

/* A model in the path has been checked with the route. The body may only repeat it. */
static bool check_model(ModelCall *call, Error *error) {
    const char *named = json_text(call->request, "model", call->model ? call->model : "");
    if (!call->model)
        call->model = copy_text(named);
    else if (starts_with(named, "models/"))
        named += strlen("models/");
    if (!check_model_name(call, named, error) || !check_other_models(call, error))
        return false;
    JSON_EACH (member, call->request)
        if ((is_key(member, "model") &&
             !(same_text(member->string, "model") && same_text(named, call->model))) ||
            (is_key(member, "models") &&
             !(same_text(member->string, "models") && cJSON_IsArray(member))) ||
            is_key(member, "fallbacks") || (is_key(member, "background") && cJSON_IsTrue(member)))
            return fail(error, "blocked a call with the key \"%s\", which would escape metering",
                        member->string);
    return true;
}

long call_validate_request(ModelCall *call, Error *error) {
    call->request = call_parse_json(buffer_text(&call->body), call->body.length, error);
    if (!cJSON_IsObject(call->request)) {
        if (call->request)
            error_set(error, "it is not an object");
        return fail_within_as(400, error, "the request to the model is not valid JSON");
    }
    if (!check_model(call, error))
        return 403;
    const cJSON *allow = json_get(call->connection->config, "allow");
    if (json_has_text(allow, "*") || json_has_text(allow, "*:443"))
        return 200;
    const char *server_side = find_server_side_access(call->dialect, call->request);
    if (!server_side && call->dialect->find_server_side)
        server_side = call->dialect->find_server_side(call->request);
    if (!server_side)
        return 200;
    return fail_as(403, error,
                   "blocked network access through the provider (%.100s); to allow it: network = { "
                   "allow = { \"*\" } }",
                   server_side);
}
