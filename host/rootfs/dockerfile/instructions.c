/* Which instructions there are, and those that only set something. */
#include "rootfs/dockerfile/plan.h"
#include "rootfs/dockerfile/words.h"

#define VARIABLES_MAX 1000
#define VARIABLES_SIZE_MAX (256 * KIB)

char *scope_expand(const InstructionScope *scope, const char *text, Error *error) {
    return expand(&(Expander){&scope->variables, scope->build->file.escape, false}, text, error);
}

bool scope_flag(const InstructionScope *scope, const char *name, char **value, Error *error) {
    const char *text = strings_get_variable(&scope->instruction->flags, name);
    return !text || (*value = scope_expand(scope, text, error));
}

bool parse_switch(const char *text, bool *on) {
    *on = is_one_of(text, ARGV("", "1", "t", "T", "true", "True", "TRUE"));
    return *on || is_one_of(text, ARGV("0", "f", "F", "false", "False", "FALSE"));
}

bool scope_switch(const InstructionScope *scope, const char *name, bool *on, Error *error) {
    AUTO_FREE char *text = nullptr;
    return scope_flag(scope, name, &text, error) &&
           (!text || parse_switch(text, on) || fail(error, "--%s takes true or false", name));
}

Step *scope_add_step(const InstructionScope *scope, StepKind kind) {
    Step *step = APPEND(scope->stage->steps, scope->stage->step_count);
    *step = (Step){.kind = kind, .instruction = scope->instruction, .mode = -1};
    return step;
}

void scope_finish_step(const InstructionScope *scope, Step *step, Hasher *hasher) {
    uint64_t numbers[] = {step->kind,    step->offline,        step->into_folder,
                          step->unpacks, (uint64_t)step->mode, step->input.length};
    hasher_add_text(hasher, scope->stage->key.hex);
    hasher_add_text(hasher, step->from ? step->from->key.hex : "");
    hasher_add_text(hasher, step->user ? step->user : "");
    hasher_add_text(hasher, step->folder);
    hasher_add_strings(hasher, &step->words);
    hasher_add_strings(hasher, &step->variables);
    hasher_add_number(hasher, step->mount_count);
    hasher_add(hasher, numbers, sizeof numbers);
    hasher_add_text(hasher, buffer_text(&step->input));
    scope->stage->key = step->key = hasher_finish(hasher);
}

static bool set_variable(Strings *variables, const char *name, const char *value, Error *error) {
    if (!*name || strchr(name, '='))
        return fail(error, "\"%.100s\" can't name a variable", name);
    strings_set_variable(variables, name, value);
    size_t size = 0;
    for (size_t i = 0; i < variables->count; i++)
        size += strlen(variables->items[i]);
    return (variables->count <= VARIABLES_MAX && size <= VARIABLES_SIZE_MAX) ||
           fail(error, "there may be %d variables, of 256 KiB in all", VARIABLES_MAX);
}

static bool set_expanded(const InstructionScope *scope, const char *name, const char *value,
                         Error *error) {
    AUTO_FREE char *plain_name = scope_expand(scope, name, error);
    AUTO_FREE char *plain_value = plain_name ? scope_expand(scope, value, error) : nullptr;
    return plain_value &&
           set_variable(&scope->stage->config.variables, plain_name, plain_value, error);
}

static bool plan_env(const InstructionScope *scope, Error *error) {
    AUTO_STRINGS words = {};
    const char *text = scope->instruction->text;
    split_words(text, scope->build->file.escape, &words);
    if (!strchr(words.items[0], '=')) {
        text += strlen(words.items[0]);
        return *text ? set_expanded(scope, words.items[0], text + strspn(text, SPACES), error)
                     : fail(error, "%.100s has no value", words.items[0]);
    }
    for (size_t i = 0; i < words.count; i++) {
        char *value = words.items[i];
        const char *name = strsep(&value, "=");
        if (!(value ? set_expanded(scope, name, value, error)
                    : fail(error, "\"%.100s\" is not NAME=VALUE; a value with a space needs quotes",
                           name)))
            return false;
    }
    return true;
}

static bool plan_arg(const InstructionScope *scope, Error *error) {
    Build *build = scope->build;
    AUTO_STRINGS words = {};
    split_words(scope->instruction->text, build->file.escape, &words);
    for (size_t i = 0; i < words.count; i++) {
        char *fallback = words.items[i];
        const char *name = strsep(&fallback, "=");
        const char *value = strings_get_variable(&build->source->args, name);
        AUTO_FREE char *expanded = nullptr;
        if (!value && fallback && !(value = expanded = scope_expand(scope, fallback, error)))
            return false;
        value = value || !scope->stage ? value : strings_get_variable(&build->arguments, name);
        Strings *arguments = scope->stage ? &scope->stage->arguments : &build->arguments;
        if (value && !set_variable(arguments, name, value, error))
            return false;
    }
    return true;
}

static bool plan_workdir(const InstructionScope *scope, Error *error) {
    ImageConfig *config = &scope->stage->config;
    AUTO_FREE char *path = scope_expand(scope, scope->instruction->text, error);
    if (!path)
        return false;
    Step *step = scope_add_step(scope, STEP_FOLDER);
    step->folder = image_path_from(config->workdir ? config->workdir : "/", path);
    step->user = config->user ? copy_text(config->user) : nullptr;
    free(config->workdir);
    config->workdir = copy_text(step->folder);
    Hasher hasher = hasher_new();
    scope_finish_step(scope, step, &hasher);
    return strlen(step->folder) <= IMAGE_PATH_MAX || fail(error, "the path is too long");
}

static bool plan_user(const InstructionScope *scope, Error *error) {
    ImageConfig *config = &scope->stage->config;
    free(config->user);
    return (config->user = scope_expand(scope, scope->instruction->text, error)) &&
           (strlen(config->user) < NAME_MAX || fail(error, "the name is too long"));
}

static bool check_shell(const Instruction *instruction, Error *error) {
    return (instruction->is_list && instruction->list.count &&
            strlen(instruction->text) < PATH_MAX) ||
           fail(error, "it takes a JSON list such as [\"/bin/bash\", \"-c\"]");
}

static bool plan_shell(const InstructionScope *scope, Error *) {
    strings_free(&scope->stage->config.shell);
    strings_add_all(&scope->stage->config.shell, &scope->instruction->list);
    return true;
}

static bool refuse(const Instruction *, Error *error) {
    return fail(error, "this instruction is not supported");
}

/* One with no `plan` says how Docker is to run or show the image, and changes nothing here. */
static const struct Kind {
    const char *keyword;
    bool (*plan)(const InstructionScope *scope, Error *error);
    bool (*check)(const Instruction *instruction, Error *error);
    const char *flags;
} kinds[] = {
    {"FROM", nullptr, nullptr, " platform "},
    {"RUN", run_plan, run_check, " mount network "},
    {"COPY", copy_plan, nullptr, " from chown chmod link exclude parents "},
    {"ADD", copy_plan, nullptr, " chown chmod link exclude checksum unpack "},
    {"WORKDIR", plan_workdir, nullptr, ""},
    {"ENV", plan_env, nullptr, ""},
    {"ARG", plan_arg, nullptr, ""},
    {"USER", plan_user, nullptr, ""},
    {"SHELL", plan_shell, check_shell, ""},
    {"CMD", command_plan, nullptr, ""},
    {"ENTRYPOINT", entrypoint_plan, nullptr, ""},
    {"EXPOSE", nullptr, nullptr, ""},
    {"HEALTHCHECK", healthcheck_plan, nullptr,
     " interval timeout start-period start-interval retries "},
    {"LABEL", nullptr, nullptr, ""},
    {"MAINTAINER", nullptr, nullptr, ""},
    {"STOPSIGNAL", nullptr, nullptr, ""},
    {"VOLUME", nullptr, nullptr, ""},
    {"ONBUILD", nullptr, refuse, ""},
};

static const struct Kind *kind_of(const Instruction *instruction) {
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (same_text(kinds[i].keyword, instruction->keyword))
            return &kinds[i];
    return nullptr;
}

bool instruction_check(const Instruction *instruction, Error *error) {
    const struct Kind *kind = kind_of(instruction);
    Suggestion suggestion = {.word = instruction->keyword};
    for (size_t i = 0; !kind && i < LENGTH(kinds); i++)
        suggestion_consider(&suggestion, kinds[i].keyword);
    if (!kind)
        return fail(error, "there is no such instruction%s", suggestion_phrase(&suggestion).text);
    for (size_t i = 0; i < instruction->flags.count; i++) {
        const char *flag = instruction->flags.items[i];
        AUTO_FREE char *name = format_text(" %.*s ", (int)smaller(strcspn(flag, "="), 100), flag);
        if (!strstr(kind->flags, name))
            return fail(error, "--%sis not supported", name + 1);
    }
    bool may_be_empty = kind->plan == command_plan || kind->plan == entrypoint_plan;
    if (!*instruction->text && !may_be_empty && (kind->plan || kind == kinds))
        return fail(error, "something must follow it");
    return !kind->check || kind->check(instruction, error);
}

bool instruction_is_ignored(const Instruction *instruction) {
    const struct Kind *kind = kind_of(instruction);
    return kind && kind != kinds && !kind->plan;
}

bool instruction_plan(Build *build, Stage *stage, const Instruction *instruction, Error *error) {
    const struct Kind *kind = kind_of(instruction);
    if (!kind || !kind->plan)
        return true;
    InstructionScope scope = {build, stage, instruction, {}};
    strings_add_all(&scope.variables, stage ? &stage->arguments : &build->arguments);
    if (stage)
        strings_merge_variables(&scope.variables, &stage->config.variables);
    bool planned = kind->plan(&scope, error);
    strings_free(&scope.variables);
    return planned;
}
