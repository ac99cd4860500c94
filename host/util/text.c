#include "util/text.h"

#include "units.h"

#include <ctype.h>
#include <inttypes.h>
#include <time.h>

#define SUGGESTION_LENGTH_MAX 64

bool is_one_of(const char *text, const char *const *words) {
    while (*words && !same_text(text, *words))
        words++;
    return *words;
}

char *make_lower(char *text) {
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}

const char *variable_or(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && !starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

size_t utf8_decode(const char *text, size_t length, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = (unsigned char)*text;
    *code = first;
    if (first < 0x80)
        return 1;
    size_t size = first >= 0xf8 ? 0 : first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 0;
    if (!size || size > length)
        return 0;
    *code = first & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[size] || *code > 0x10ffff || surrogate ? 0 : size;
}

size_t utf8_valid_length(const char *text, size_t length) {
    size_t valid = 0;
    uint32_t code;
    for (size_t size;
         valid < length && (size = utf8_decode(text + valid, length - valid, &code)) && code;)
        valid += size;
    return valid;
}

size_t utf8_whole_length(const char *text, size_t length) {
    for (size_t back = 1; back <= 3 && back <= length; back++) {
        unsigned char c = (unsigned char)text[length - back];
        if ((c & 0xc0) != 0x80)
            return c >= (back == 1 ? 0xc0 : back == 2 ? 0xe0 : 0xf0) ? length - back : length;
    }
    return length;
}

bool is_control(uint32_t code) {
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* East Asian scripts and emoji take two columns. */
static size_t columns_of(uint32_t code) {
    return (code >= 0x2e80 && code <= 0xd7a3) || (code >= 0xff00 && code <= 0xff60) ||
                   code >= 0x1f300
               ? 2
               : 1;
}

/* Adds the first character. Returns how many bytes it took, and sets the columns it fills. */
static size_t escape_one(Buffer *out, const char *text, size_t length, size_t *columns) {
    uint32_t code;
    size_t size = utf8_decode(text, length, &code), before = out->length;
    if (size && !is_control(code)) {
        buffer_add(out, text, size);
        *columns = columns_of(code);
        return size;
    }
    if (size > 1)
        buffer_printf(out, "\\u%04" PRIx32, code);
    else
        buffer_printf(out, "\\x%02x", (unsigned char)*text);
    *columns = out->length - before;
    return size ? size : 1;
}

void text_escape(Buffer *out, const char *text, size_t length) {
    for (size_t i = 0, columns; i < length;) {
        size_t plain = i;
        while (plain < length && ((text[plain] >= ' ' && text[plain] < 0x7f) ||
                                  text[plain] == '\n' || text[plain] == '\t'))
            plain++;
        buffer_add(out, text + i, plain - i);
        i = plain < length ? plain + escape_one(out, text + plain, length - plain, &columns)
                           : plain;
    }
}

size_t text_escape_line(Buffer *out, const char *text, size_t columns) {
    size_t width = 0, cut = out->length, cut_width = 0;
    while (*text) {
        size_t added;
        text += escape_one(out, strchr("\n\r\t", *text) ? " " : text, strnlen(text, 4), &added);
        if ((width += added) > columns) {
            buffer_resize(out, cut);
            buffer_add_text(out, columns ? "…" : "");
            return columns ? cut_width + 1 : 0;
        }
        if (width < columns) {
            cut = out->length;
            cut_width = width;
        }
    }
    return width;
}

void text_print(FILE *stream, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    AUTO_BUFFER escaped = {};
    text_escape(&escaped, text, (size_t)length);
    fputs(buffer_text(&escaped), stream);
    free(text);
}

/* Edits between two words, where swapping neighbours is one edit and case is none. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    uint8_t cost[SUGGESTION_LENGTH_MAX + 1][SUGGESTION_LENGTH_MAX + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            uint64_t best = i + j;
            if (i && j)
                best = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + (strncasecmp(a + i - 1, b + j - 1, 1) != 0));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_length][b_length];
}

void suggestion_consider(Suggestion *suggestion, const char *known) {
    size_t length = strlen(suggestion->word), known_length = strlen(known);
    if (length > SUGGESTION_LENGTH_MAX || known_length > SUGGESTION_LENGTH_MAX)
        return;
    size_t distance = edit_distance(suggestion->word, length, known, known_length);
    bool near = distance <= (length + 2) / 3 ||
                (smaller(length, known_length) >= 3 &&
                 (starts_with(known, suggestion->word) || starts_with(suggestion->word, known)));
    if (near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

Phrase suggestion_phrase(const Suggestion *suggestion) {
    Phrase phrase = {""};
    if (suggestion->best)
        snprintf(phrase.text, sizeof phrase.text, "; did you mean \"%s\"?", suggestion->best);
    return phrase;
}

Phrase format_now(void) {
    Phrase phrase;
    struct timespec now;
    struct tm parts;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length =
        strftime(phrase.text, sizeof phrase.text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(phrase.text + length, sizeof phrase.text - length, ".%03ldZ", now.tv_nsec / 1000000);
    return phrase;
}

Phrase format_size(uint64_t bytes) {
    Phrase phrase;
    double value = (double)bytes;
    const char *unit = "BKMGTP";
    for (; value >= 1024 && unit[1]; unit++)
        value /= 1024;
    snprintf(phrase.text, sizeof phrase.text, "%.4g%c", value, *unit);
    return phrase;
}

Phrase format_duration(uint64_t milliseconds) {
    static const struct {
        uint64_t size;
        char letter;
    } units[] = {{DAY, 'd'}, {HOUR, 'h'}, {MINUTE, 'm'}, {SECOND, 's'}};
    Phrase phrase = {""};
    if (milliseconds < MINUTE) {
        snprintf(phrase.text, sizeof phrase.text, "%.3gs", (double)milliseconds / SECOND);
        return phrase;
    }
    for (size_t i = 0; i < LENGTH(units); milliseconds %= units[i++].size)
        if (milliseconds >= units[i].size)
            snprintf(phrase.text + strlen(phrase.text), 24, "%" PRIu64 "%c",
                     milliseconds / units[i].size, units[i].letter);
    return phrase;
}
