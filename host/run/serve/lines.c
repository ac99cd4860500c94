/* The requests of the protocol, and what each may hold. */
#include "run/serve/server.h"
#include "util/text.h"

#include <limits.h>
#include <math.h>

#define WHOLE_MAX 9007199254740991.0
#define SECONDS_MAX 1e9

static bool is_whole(const cJSON *value, double least, double most) {
    return cJSON_IsNumber(value) && value->valuedouble >= least && value->valuedouble <= most &&
           value->valuedouble == floor(value->valuedouble);
}

static cJSON_bool is_count(const cJSON *value) {
    return is_whole(value, 0, WHOLE_MAX);
}

static cJSON_bool is_port(const cJSON *value) {
    return is_whole(value, 1, UINT16_MAX);
}

static cJSON_bool is_mode(const cJSON *value) {
    return is_whole(value, 0, 07777);
}

static cJSON_bool is_seconds(const cJSON *value) {
    return cJSON_IsNumber(value) && value->valuedouble > 0 && value->valuedouble <= SECONDS_MAX;
}

static bool has_nul(const char *held) {
    return strstr(held, HELD_NUL);
}

static cJSON_bool is_text(const cJSON *value) {
    return cJSON_IsString(value) && !has_nul(value->valuestring);
}

static cJSON_bool is_path(const cJSON *value) {
    return is_text(value) && strlen(value->valuestring) < PATH_MAX;
}

static cJSON_bool is_name(const cJSON *value) {
    return (is_path(value) && *value->valuestring) || is_count(value);
}

static cJSON_bool is_command(const cJSON *value) {
    JSON_EACH (word, value)
        if (!is_text(word))
            return false;
    return cJSON_IsArray(value) && value->child;
}

static cJSON_bool is_variables(const cJSON *value) {
    JSON_EACH (item, cJSON_IsObject(value) ? value : nullptr)
        if (!is_text(item) || !*item->string || strchr(item->string, '=') || has_nul(item->string))
            return false;
    return cJSON_IsObject(value) && cJSON_GetArraySize(value) <= 4096;
}

/* `repos` and `fixtures` are checked as in an experiment. */
static const struct Kind {
    const char *const *keys;
    cJSON_bool (*holds)(const cJSON *value);
    const char *name;
} kinds[] = {
    {ARGV("id", "sandbox", "size", "credit"), is_count, "a whole number"},
    {ARGV("port"), is_port, "a number from 1 to 65535"},
    {ARGV("mode"), is_mode, "a number from 0 to 4095"},
    {ARGV("timeout"), is_seconds, "a number of seconds above 0"},
    {ARGV("more", "end", "any_user"), cJSON_IsBool, "true or false"},
    {ARGV("environment", "compose", "entry"), cJSON_IsObject, "an object"},
    {ARGV("op", "data", "answer", "kind"), cJSON_IsString, "text"},
    {ARGV("path", "cwd", "experiment", "container", "target"), is_path,
     "text with no NUL, of less than 4096 bytes"},
    {ARGV("task", "treatment", "user"), is_name, "a name or a whole number"},
    {ARGV("argv"), is_command, "a list of at least one text, with no NUL"},
    {ARGV("env"), is_variables, "an object of at most 4096 texts, with no NUL, and no = in a name"},
};

#define PLACE "container", "user"

static const struct Form {
    const char *name;
    Operation *operation;
    const char *const *required, *const *optional;
} forms[] = {
    {"exec", serve_exec, ARGV("sandbox", "argv"),
     ARGV(PLACE, "cwd", "env", "timeout", "data", "more", "credit")},
    {"credit", nullptr, ARGV("credit"), ARGV(nullptr)},
    {"input", nullptr, ARGV(nullptr), ARGV("data", "entry", "end")},
    {"cancel", nullptr, ARGV(nullptr), ARGV(nullptr)},
    {"start", serve_start, ARGV(nullptr),
     ARGV("environment", "repos", "fixtures", "compose", "experiment", "task", "treatment",
          "any_user")},
    {"tasks", serve_tasks, ARGV("experiment"), ARGV(nullptr)},
    {"read", serve_read, ARGV("sandbox", "path"), ARGV(PLACE, "credit")},
    {"write", serve_write, ARGV("sandbox", "path"), ARGV(PLACE, "data", "more")},
    {"copy_out", serve_copy_out, ARGV("sandbox", "path"), ARGV(PLACE, "credit")},
    {"copy_in", serve_copy_in, ARGV("sandbox", "path"), ARGV(PLACE, "more")},
    {"connect", serve_connect, ARGV("sandbox", "port"),
     ARGV("container", "data", "more", "credit")},
    {"fork", serve_fork, ARGV("sandbox"), ARGV(nullptr)},
    {"verify", serve_verify, ARGV("sandbox"), ARGV("answer")},
    {"stop", serve_stop, ARGV("sandbox"), ARGV(nullptr)},
};

static const struct Form entry_form = {"an entry", nullptr, ARGV("path", "kind"),
                                       ARGV("mode", "size", "target")};

static bool refuse_key(const struct Form *form, const char *key, Error *error) {
    Suggestion suggestion = {.word = key};
    for (const char *const *known = form->required; *known; known++)
        suggestion_consider(&suggestion, *known);
    for (const char *const *known = form->optional; *known; known++)
        suggestion_consider(&suggestion, *known);
    return fail(error, "%s has no key \"%.100s\"%s", form->name, key,
                suggestion_phrase(&suggestion).text);
}

static bool check_keys(const struct Form *form, cJSON *object, Error *error) {
    for (cJSON *member = object->child, *next; member; member = next) {
        const char *key = member->string;
        next = member->next;
        if (!is_one_of(key, form->required) && !is_one_of(key, form->optional) &&
            (form == &entry_form || !is_one_of(key, ARGV("id", "op"))))
            return refuse_key(form, key, error);
        if (cJSON_IsNull(member)) {
            cJSON_Delete(cJSON_DetachItemViaPointer(object, member));
            continue;
        }
        for (const struct Kind *kind = kinds; kind < kinds + LENGTH(kinds); kind++)
            if (is_one_of(key, kind->keys) && !kind->holds(member))
                return fail(error, "`%s` must be %s", key, kind->name);
    }
    for (const char *const *key = form->required; *key; key++)
        if (!json_get(object, *key))
            return fail(error, "%s needs `%s`", form->name, *key);
    return true;
}

static bool check_start(const cJSON *line, Error *error) {
    bool of_task = json_get(line, "experiment");
    for (const char *const *key = of_task ? ARGV("environment", "repos", "fixtures", "compose")
                                          : ARGV("task", "treatment");
         *key; key++)
        if (json_get(line, *key))
            return fail(error, "`%s` can't be given %s `experiment`", *key,
                        of_task ? "with" : "without");
    return !of_task || json_get(line, "task") || fail(error, "`experiment` needs `task`");
}

bool line_id(const cJSON *line, uint64_t *id) {
    *id = cJSON_IsObject(line) && is_count(json_get(line, "id")) ? json_count(line, "id") : NEVER;
    return *id != NEVER;
}

bool line_check(cJSON *line, Operation **operation, Error *error) {
    Suggestion suggestion = {.word = json_text(line, "op", "")};
    const struct Form *form = forms;
    while (form < forms + LENGTH(forms) && !same_text(form->name, suggestion.word))
        form++;
    if (form == forms + LENGTH(forms)) {
        for (form = forms; form < forms + LENGTH(forms); form++)
            suggestion_consider(&suggestion, form->name);
        return fail(error, "there is no op \"%.100s\"%s", suggestion.word,
                    suggestion_phrase(&suggestion).text);
    }
    *operation = form->operation;
    return check_keys(form, line, error) &&
           (!json_get(line, "entry") || check_keys(&entry_form, json_get(line, "entry"), error)) &&
           (*operation != serve_start || check_start(line, error));
}
