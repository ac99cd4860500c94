/* Reading a subcommand's words by its table. */
#include "cli/command.h"
#include "units.h"
#include "util/log.h"
#include "util/text.h"

static const Option *find_option(const Command *command, const char *word) {
    size_t length = strcspn(word, "=");
    for (const Option *option = command->options; option->name; option++)
        if (word[1] == '-'
                ? strlen(option->name) == length - 2 && starts_with(word + 2, option->name)
                : word[1] == option->letter)
            return option;
    return nullptr;
}

static bool fail_unknown(const Command *command, const char *word, Error *error) {
    word += strspn(word, "-");
    AUTO_FREE char *name = format_text("%.*s", (int)strcspn(word, "="), word);
    Suggestion suggestion = {.word = name};
    for (const Option *option = command->options; option->name; option++)
        suggestion_consider(&suggestion, option->name);
    if (suggestion.best)
        return fail(error, "unknown option \"%s\"; did you mean --%s?", name, suggestion.best);
    return fail(error, "unknown option \"%s\"; see trialbox %s --help", name, command->name);
}

/* Moves `*words` on if the value is a word of its own. */
static bool read_option(Arguments *arguments, char ***words, Error *error) {
    const char *word = **words;
    const Option *option = find_option(arguments->command, word);
    if (!option)
        return fail_unknown(arguments->command, word, error);
    const char *rest = word[1] == '-' ? word + 2 + strlen(option->name) : word + 2;
    const char *value = *rest ? rest + (*rest == '=') : option->value ? *++*words : "";
    if (!value || (*rest && !option->value))
        return fail(error, "--%s %s", option->name, value ? "takes no value" : "needs a value");
    if (same_text(option->name, "verbose"))
        log_enable();
    else
        strings_add(&arguments->values[option - arguments->command->options], value);
    if (!option->value || !strchr(option->value, ' '))
        return true;
    if (!*++*words || ***words == '-')
        return fail(error, "--%s needs %s", option->name, option->value);
    strings_add(&arguments->values[option - arguments->command->options], **words);
    return true;
}

bool arguments_parse(const Command *command, char **words, Arguments *arguments, bool *help,
                     Error *error) {
    *arguments = (Arguments){.command = command};
    for (bool options = true; *words; words++) {
        if (!options || **words != '-' || !(*words)[1]) {
            strings_add(&arguments->operands, *words);
            options = options && !command->takes_program;
        } else if (same_text(*words, "--")) {
            options = false;
        } else if (same_text(*words, "--help") || same_text(*words, "-h")) {
            return *help = true;
        } else if (!read_option(arguments, &words, error)) {
            return false;
        }
    }
    size_t count = arguments->operands.count;
    return (count >= command->operands_min && count <= command->operands_max) ||
           fail(error, "usage: trialbox %s %s; see --help", command->name, command->operands);
}

void arguments_free(Arguments *arguments) {
    strings_free(&arguments->operands);
    for (size_t i = 0; i < OPTIONS_MAX; i++)
        strings_free(&arguments->values[i]);
}

const Strings *option_values(const Arguments *arguments, const char *name) {
    static const Strings none;
    const Option *options = arguments->command->options;
    for (size_t i = 0; options[i].name; i++)
        if (same_text(options[i].name, name))
            return &arguments->values[i];
    return &none;
}

const char *option_text(const Arguments *arguments, const char *name, const char *fallback) {
    const Strings *values = option_values(arguments, name);
    return values->count ? values->items[values->count - 1] : fallback;
}

bool option_given(const Arguments *arguments, const char *name) {
    return option_values(arguments, name)->count;
}

bool option_count(const Arguments *arguments, const char *name, uint64_t *count, Error *error) {
    const char *text = option_text(arguments, name, nullptr);
    return !text || (parse_count(text, count) && *count) ||
           fail(error, "--%s: \"%s\" is not a whole number above 0", name, text);
}

bool option_choice(const Arguments *arguments, const char *name, const char *const *choices,
                   int *index, Error *error) {
    const char *text = option_text(arguments, name, nullptr);
    AUTO_BUFFER known = {};
    for (int i = 0; text && choices[i]; i++) {
        if (same_text(text, choices[i])) {
            *index = i;
            return true;
        }
        buffer_printf(&known, "%s%s", i ? ", " : "", choices[i]);
    }
    return !text || fail(error, "--%s: \"%s\" is not one of %s", name, text, known.data);
}

bool option_limits(const Arguments *arguments, const Site *site, Amounts *limits, Error *error) {
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++) {
        const char *text = option_text(arguments, resource_names[resource], nullptr);
        uint64_t *limit = &limits->of[resource];
        if (text && (!amount_parse(resource, text, limit, error) ||
                     (site && !site_check_limit(site, resource, *limit, error))))
            return fail_within(error, "--%s", resource_names[resource]);
    }
    return true;
}
