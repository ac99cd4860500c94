#include "results/report/numbers.h"

#include <math.h>

PRINTF(2) static Phrase word(double value, const char *format, ...) {
    Phrase phrase = {"-"};
    va_list arguments;
    va_start(arguments, format);
    if (isfinite(value))
        vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

Phrase number_count(double value) {
    if (!(value >= 999.5 && value < 1e15))
        return word(value, "%.15g", round(value));
    value = round(value);
    return word(value, "%s,%03.0f", number_count(floor(value / 1000)).text, fmod(value, 1000));
}

/* Rounds to a tenth of a percent, but never to 0 or 100 unless the share is exactly that. */
static double tenths_of_percent(double share) {
    double size = fabs(share), rounded = round(size * 1000) / 10;
    return size < 1e-8 || size > 1 - 1e-8 ? rounded : fmin(fmax(rounded, 0.1), 99.9);
}

Phrase number_percent(double share) {
    return word(share, "%.1f%%", tenths_of_percent(share));
}

Phrase number_points(double share) {
    double points = tenths_of_percent(share);
    return word(share, "%s%.1f", !points ? "" : share < 0 ? "-" : "+", points);
}

Phrase number_p(double value) {
    return value < 0.001 ? (Phrase){"<0.001"} : word(value, "%.3f", value);
}

Phrase number_seconds(double value) {
    return value >= 0 && value < 1e12 ? format_duration((uint64_t)round(value * 1000))
                                      : (Phrase){"-"};
}

Phrase number_size(double bytes) {
    return bytes >= 0 && bytes < 1e18 ? format_size((uint64_t)bytes) : (Phrase){"-"};
}

Phrase number_member(NumberFormat format, const cJSON *object, const char *key) {
    return format(json_number(object, key, NAN));
}

Phrase number_interval(NumberFormat format, const cJSON *object) {
    const cJSON *low = json_first(json_get(object, "interval"));
    if (!low || !low->next)
        return format(NAN);
    return word(0, "%s to %s", format(low->valuedouble).text, format(low->next->valuedouble).text);
}

Phrase number_counted(double count, const char *noun) {
    return word(count, "%s %s%s", number_count(count).text, noun, count == 1 ? "" : "s");
}
