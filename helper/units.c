#include "units.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

typedef struct {
    const char *names[6];
    uint64_t factor;
} Unit;

static const Unit size_units[] = {
    {{"b", "byte", "bytes"}, 1},     {{"k", "kb", "ki", "kib"}, KIB},
    {{"m", "mb", "mi", "mib"}, MIB}, {{"g", "gb", "gi", "gib"}, GIB},
    {{"t", "tb", "ti", "tib"}, TIB}, {{nullptr}, 0},
};

static const Unit duration_units[] = {
    {{"ms"}, 1},
    {{"s", "sec", "secs", "second", "seconds"}, SECOND},
    {{"m", "min", "mins", "minute", "minutes"}, MINUTE},
    {{"h", "hr", "hrs", "hour", "hours"}, HOUR},
    {{"d", "day", "days"}, DAY},
    {{nullptr}, 0},
};

static uint64_t find_factor(const Unit *unit, const char *word, size_t length) {
    for (; unit->factor; unit++)
        for (const char *const *name = unit->names; *name; name++)
            if (strlen(*name) == length && strncasecmp(*name, word, length) == 0)
                return unit->factor;
    return 0;
}

/* Adds up at most `terms` pairs of a number and its unit. */
static bool parse_terms(const char *text, const Unit *units, int terms, uint64_t *value) {
    double sum = 0;
    text += strspn(text, " ");
    do {
        char *end;
        double number = strtod(text, &end);
        if (end == text || end != text + strspn(text, DIGITS "."))
            return false;
        text = end + strspn(end, " ");
        size_t length = strcspn(text, DIGITS " ");
        uint64_t factor = find_factor(units, text, length);
        sum += number * (double)factor;
        if (!factor || sum > (double)AMOUNT_MAX)
            return false;
        text += length + strspn(text + length, " ");
    } while (*text && --terms);
    *value = (uint64_t)sum;
    return !*text;
}

bool parse_size(const char *text, uint64_t *bytes) {
    return parse_terms(text, size_units, 1, bytes);
}

bool parse_duration(const char *text, uint64_t *milliseconds) {
    return parse_terms(text, duration_units, 5, milliseconds);
}

bool parse_count(const char *text, uint64_t *count) {
    *count = strtoull(text, nullptr, 10);
    return *text && !text[strspn(text, DIGITS)] && *count <= AMOUNT_MAX;
}
