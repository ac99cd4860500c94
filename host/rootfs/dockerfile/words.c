#include "rootfs/dockerfile/words.h"

#include "rootfs/dockerfile/parse.h"

#include <ctype.h>
#include <fnmatch.h>

#define NESTING_MAX 32
/* Patterns are tried on every part of a value, so the value must be short. */
#define MATCHED_SIZE_MAX 256

typedef struct {
    const Expander *expander;
    const char *at;
    int depth;
    Error *error;
} Scan;

static bool scan_until(Scan *scan, const char *stops, Buffer *out);

static bool matches(const char *pattern, const char *text, size_t length) {
    char part[MATCHED_SIZE_MAX + 1];
    *(char *)mempcpy(part, text, length) = '\0';
    return fnmatch(pattern, part, 0) == 0;
}

static void add_trimmed(Buffer *out, const char *value, const char *pattern, bool at_end,
                        bool longest) {
    size_t length = strlen(value), cut = 0;
    for (size_t i = 0; i <= length; i++) {
        size_t tried = longest ? length - i : i;
        if (matches(pattern, at_end ? value + length - tried : value, tried)) {
            cut = tried;
            break;
        }
    }
    buffer_add(out, at_end ? value : value + cut, length - cut);
}

static void add_replaced(Buffer *out, const char *value, const char *pattern, const char *by,
                         bool all) {
    while (*value) {
        size_t length = strlen(value);
        while (length && !matches(pattern, value, length))
            length--;
        buffer_add(out, length ? by : value, length ? strlen(by) : 1);
        value += length ? length : 1;
        if ((length && !all) || out->length > EXPANDED_SIZE_MAX)
            break;
    }
    buffer_add_text(out, value);
}

/* From just after the operator, which is one of # % and /. */
static bool scan_pattern(Scan *scan, char sign, const char *value, Buffer *out) {
    AUTO_BUFFER pattern = {};
    AUTO_BUFFER by = {};
    bool doubled = *scan->at == sign;
    scan->at += doubled;
    if (!scan_until(scan, sign == '/' ? "/}" : "}", &pattern))
        return false;
    if (*scan->at == '/' && (scan->at++, !scan_until(scan, "}", &by)))
        return false;
    if (strlen(value) > MATCHED_SIZE_MAX || pattern.length > MATCHED_SIZE_MAX)
        return fail(scan->error, "%c works on up to %d bytes", sign, MATCHED_SIZE_MAX);
    if (sign == '/')
        add_replaced(out, value, buffer_text(&pattern), buffer_text(&by), doubled);
    else
        add_trimmed(out, value, buffer_text(&pattern), sign == '%', doubled);
    return true;
}

/* From just after the name, up to the closing brace. */
static bool scan_operator(Scan *scan, const char *name, const char *value, Buffer *out) {
    bool colon = *scan->at == ':', is_set = value && (*value || !colon);
    char sign = scan->at[colon];
    if (!sign || !strchr(colon ? "-+?" : "-+?#%/", sign))
        return fail(scan->error, "${%s%.2s...} is not supported", name, scan->at);
    scan->at += colon + 1;
    if (strchr("#%/", sign))
        return scan_pattern(scan, sign, value ? value : "", out);
    AUTO_BUFFER word = {};
    if (!scan_until(scan, "}", &word))
        return false;
    if (sign == '?' && !is_set)
        return fail(scan->error, "%s: %.200s", name, word.length ? word.data : "it must be set");
    if (sign == '+')
        buffer_add_text(out, is_set ? buffer_text(&word) : "");
    else
        buffer_add_text(out, is_set ? value : buffer_text(&word));
    return true;
}

static bool scan_variable(Scan *scan, Buffer *out) {
    bool braced = *scan->at == '{';
    const char *start = scan->at += braced;
    while (isalnum((unsigned char)*scan->at) || *scan->at == '_')
        scan->at++;
    AUTO_FREE char *name = format_text("%.*s", (int)(scan->at - start), start);
    const char *value = *name ? strings_get_variable(scan->expander->variables, name) : "$";
    if (braced && !*name)
        return fail(scan->error, "${ must be followed by a name");
    if (!braced || *scan->at == '}' || !*scan->at)
        buffer_add_text(out, value ? value : "");
    else if (!scan_operator(scan, name, value, out))
        return false;
    if (braced && *scan->at != '}')
        return fail(scan->error, "${%s has no }", name);
    scan->at += braced;
    return true;
}

static bool scan_until(Scan *scan, const char *stops, Buffer *out) {
    const Expander *expander = scan->expander;
    char quote = 0;
    if (++scan->depth > NESTING_MAX)
        return fail(scan->error, "variables are nested more than %d deep", NESTING_MAX);
    while (*scan->at && (quote || !strchr(stops, *scan->at))) {
        char c = *scan->at++, next = *scan->at;
        bool is_quoted = quote || expander->keeps_quotes;
        if (!expander->keeps_quotes && (quote ? c == quote : c == '"' || c == '\''))
            quote = (char)(quote ? 0 : c);
        else if (c == expander->escape && quote != '\'' && next &&
                 (!is_quoted || next == '$' || next == c || next == quote))
            buffer_add_char(out, *scan->at++);
        else if (c != '$' || quote == '\'')
            buffer_add_char(out, c);
        else if (!scan_variable(scan, out))
            return false;
        if (out->length > EXPANDED_SIZE_MAX)
            return fail(scan->error, "it expands to more than 4 MiB");
    }
    scan->depth--;
    return !quote || fail(scan->error, "a quote (%c) is not closed", quote);
}

char *expand(const Expander *expander, const char *text, Error *error) {
    AUTO_BUFFER out = {};
    return scan_until(&(Scan){expander, text, 0, error}, "", &out) ? buffer_take(&out) : nullptr;
}

void split_words(const char *text, char escape, Strings *words) {
    for (size_t length; *(text += strspn(text, SPACES)); text += length) {
        length = word_length(text, escape);
        strings_take(words, format_text("%.*s", (int)length, text));
    }
}
