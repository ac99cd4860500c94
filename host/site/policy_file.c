#include "site/policy_file.h"

#include "util/files.h"
#include "util/json.h"
#include "util/text.h"

#define BOM "\xef\xbb\xbf"
#define BLANKS " \t\r\n"

/* A search for one value in the document, which finds its path, such as rules[2].trial. */
typedef struct {
    const cJSON *node;
    size_t position; /* how many values come before it in the text */
    Buffer path;
    const Key *keys; /* the keys that its parent object may have */
} Search;

static const Key *keys_within(const Key *keys, const cJSON *child) {
    if (!child->string)
        return keys;
    while (keys && keys->name && !same_text(keys->name, child->string))
        keys++;
    return keys ? keys->keys : nullptr;
}

static bool search_in(const cJSON *parent, const Key *keys, Search *search) {
    size_t length = search->path.length, index = 0;
    JSON_EACH (child, parent) {
        search->position++;
        search->keys = keys;
        if (child->string)
            buffer_printf(&search->path, "%s%.64s", length ? "." : "", child->string);
        else
            buffer_printf(&search->path, "[%zu]", ++index);
        if (child == search->node || search_in(child, keys_within(keys, child), search))
            return true;
        buffer_resize(&search->path, length);
    }
    return false;
}

static Search search_for(const PolicyFile *file, const cJSON *node) {
    Search search = {.node = node};
    if (!search_in(file->policy.document, policy_keys, &search))
        search.position = 0;
    return search;
}

static const char *skip_blanks(const char *text) {
    return text + strspn(text, BLANKS);
}

static const char *first_token(const PolicyFile *file) {
    const char *text = buffer_text(&file->text);
    return skip_blanks(starts_with(text, BOM) ? text + strlen(BOM) : text);
}

/* Steps over one character, or a whole string. */
static const char *next_token(const char *text) {
    if (*text == '"')
        for (text++; *text && *text != '"'; text++)
            text += *text == '\\' && text[1];
    return skip_blanks(*text ? text + 1 : text);
}

static bool is_closing(const char *token) {
    return *token == ']' || *token == '}';
}

/* Finds the text of the value at that position, since cJSON keeps no offsets. It counts commas and
 * opening brackets: a value follows each, unless the bracket is closed at once. */
static const char *find_value(const PolicyFile *file, size_t position) {
    const char *token = first_token(file);
    while (position && *token) {
        bool opens = strchr(",[{", *token);
        token = next_token(token);
        position -= opens && !is_closing(token);
    }
    return token;
}

static size_t line_of(const PolicyFile *file, const char *place) {
    size_t line = 1;
    for (const char *c = buffer_text(&file->text); c < place; c++)
        line += *c == '\n';
    return line;
}

char *policy_file_place(const PolicyFile *file, const cJSON *node) {
    Search search = search_for(file, node);
    AUTO_BUFFER path = search.path;
    return format_text("%s:%zu%s%s", file->path, line_of(file, find_value(file, search.position)),
                       path.length ? ": " : "", buffer_text(&path));
}

static bool fail_syntax(const PolicyFile *file, const JsonFault *problem, Error *error) {
    const char *text = buffer_text(&file->text), *token = first_token(file);
    if (memchr(text, '\0', smaller(file->text.length, 4)))
        return fail(error, "%s: this is UTF-16 or not text; save it as UTF-8", file->path);
    if (!*token)
        return fail(error, "%s: the file is empty", file->path);
    const char *place = text + smaller(problem->offset, file->text.length);
    for (; *token && token <= place; token = next_token(token))
        if (json_syntax_hint(token))
            return fail(error, "%s:%zu: %s%s", file->path, line_of(file, token),
                        json_syntax_hint(token),
                        strchr("/#", *token) ? "; any object may hold a \"comment\" key" : "");
    if (!*skip_blanks(place))
        return fail(error, "%s:%zu: %s: it ends before all is closed", file->path,
                    line_of(file, place), problem->why);
    const char *start = memrchr(text, '\n', (size_t)(place - text));
    start = skip_blanks(start ? start : text);
    return fail(error, "%s:%zu: %s, in or just before: %.*s", file->path, line_of(file, place),
                problem->why, (int)smaller(strcspn(start, "\r\n"), 80), start);
}

static void add_key_hint(const PolicyFile *file, const cJSON *node, Buffer *hint) {
    Search search = search_for(file, node);
    buffer_free(&search.path);
    Suggestion suggestion = {.word = node->string};
    suggestion_consider(&suggestion, "comment");
    for (const Key *key = search.keys; key && key->name; key++) {
        suggestion_consider(&suggestion, key->name);
        buffer_printf(hint, "%s%s", hint->length ? ", " : "; the keys here are ", key->name);
    }
    if (suggestion.best) {
        buffer_resize(hint, 0);
        buffer_add_text(hint, suggestion_phrase(&suggestion).text);
    }
}

static bool fail_value(const PolicyFile *file, const JsonFault *problem, Error *error) {
    const cJSON *node = problem->node;
    AUTO_BUFFER hint = {};
    if (same_text(problem->why, "unknown key")) {
        add_key_hint(file, node, &hint);
    } else if (starts_with(problem->why, "must be") && !node->child) {
        buffer_add_text(&hint, "; found ");
        json_print(&hint, node);
    } else if (strstr(problem->why, "shared folders")) {
        Suggestion suggestion = {.word = node->valuestring};
        JSON_EACH (folder, file->policy.shared)
            suggestion_consider(&suggestion, folder->string);
        buffer_add_text(&hint, suggestion_phrase(&suggestion).text);
    }
    AUTO_FREE char *place = policy_file_place(file, node);
    return fail(error, "%s: %s%.200s", place, problem->why, buffer_text(&hint));
}

/* The helper need not check this, as it grants no folder for such a name. */
static bool check_shared_names(const Policy *policy, JsonFault *problem) {
    for (const Rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++)
        JSON_EACH (name, rule->shared)
            if (!policy_shared_folder(policy, rule, name->valuestring)) {
                *problem =
                    (JsonFault){.why = "is not one of the policy's shared folders", .node = name};
                return false;
            }
    return true;
}

bool policy_file_read(const char *path, PolicyFile *file, Error *error) {
    JsonFault problem;
    file->path = copy_text(path);
    if (!file_read(path, POLICY_SIZE_MAX, &file->text, error))
        return fail_within(error, "can't read the policy");
    if (policy_parse(buffer_text(&file->text), file->text.length, &file->policy, &problem) &&
        check_shared_names(&file->policy, &problem))
        return true;
    return problem.node ? fail_value(file, &problem, error) : fail_syntax(file, &problem, error);
}

void policy_file_free(PolicyFile *file) {
    free(file->path);
    buffer_free(&file->text);
    json_free(&file->policy.document);
    *file = (PolicyFile){};
}
