#include "gateway/alike.h"

#include "util/amounts.h"
#include "util/map.h"
#include "util/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <regex.h>
#include <strings.h>

#define QUOTE_MAX 120
#define QUOTE_LEAD 40
#define ID_LENGTH_MIN 6
#define ID_CHANGES_MIN 4
#define WORD_CHARACTERS ALPHANUMERIC "-_"

#define MONTH "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
#define DATE                                                                                       \
    "\\b((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +)?(" MONTH " +[0-9]{1,2}\\b|[0-9]{1,2} " MONTH     \
    "|20[0-9]{2}[-/][01][0-9][-/][0-3][0-9]T?)"
/* Not after a colon, where it is the line and the column in a compiler's message. */
#define CLOCK "(^|[^:0-9])[0-2]?[0-9]:[0-5][0-9](:[0-6][0-9]([.,][0-9]+)?)?( [AP]M)?"
#define UNIX_TIME "\\b(1[7-9]|2[01])[0-9]{8}([0-9]{3}){0,3}(\\.[0-9]+)?\\b"
#define DURATION "\\b([0-9]+m ?)?[0-9]+(\\.[0-9]+)? ?(ns|us|µs|ms|s|secs?|seconds?)\\b"
#define NAMED_NUMBER "([Dd]uration[A-Za-z_]*|[Ee]lapsed[A-Za-z_]*|\\b(pid|PID|PGID))[\"=: ]+[0-9.]+"

/* Measured times that lie closer than this, in seconds, often come out the same in every replay. */
#define NOISE_OF_WHOLE_NUMBERS 0.05
#define NOISE_OF_FRACTIONS 1.0
#define LABEL_MAX 40

static regex_t readings, durations, times;

static void compile_readings(void) {
    regcomp(&readings, DATE "|" CLOCK "|" UNIX_TIME "|" DURATION "|" NAMED_NUMBER, REG_EXTENDED);
    regcomp(&durations, DURATION, REG_EXTENDED);
    regcomp(&times, DATE "|" CLOCK "|" UNIX_TIME, REG_EXTENDED);
}

/* Columns and rules are padded to fit, so a run of blanks or of "=" counts as one. */
static char *without_readings(const char *line) {
    Buffer out = {};
    regoff_t length = (regoff_t)strlen(line);
    for (regoff_t at = 0; at < length;) {
        regmatch_t match = {at, length};
        bool found = regexec(&readings, line, 1, &match, REG_STARTEND) == 0;
        for (; at < (found ? match.rm_so : length); at++)
            if (!at || line[at] != line[at - 1] || !strchr(" =", line[at]))
                buffer_add_char(&out, line[at]);
        if (found) {
            buffer_add_text(&out, "<time>");
            at = match.rm_eo;
        }
    }
    return buffer_take(&out);
}

/* Adds the last word before that place, in small letters. */
static void add_label(Buffer *label, const char *line, size_t place) {
    size_t limit = less_by(place, LABEL_MAX), end = place;
    while (end > limit && !isalpha((unsigned char)line[end - 1]))
        end--;
    for (place = end; place > limit && isalpha((unsigned char)line[place - 1]);)
        place--;
    for (; place < end; place++)
        buffer_add_char(label, (char)tolower((unsigned char)line[place]));
}

static bool is_said_to_be_measured(const char *label) {
    return is_one_of(label, ARGV("in", "took", "taken", "time", "elapsed", "duration", "real",
                                 "user", "sys", "done", "eta"));
}

/* Each duration that may be a setting, by the word before it and how often that has come up. */
static void list_durations(const Strings *lines, StringMap *found) {
    AUTO_MAP counts = {};
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = lines->items[i];
        regoff_t length = (regoff_t)strlen(line);
        for (regmatch_t match = {0, length}; !regexec(&durations, line, 1, &match, REG_STARTEND);
             match = (regmatch_t){match.rm_eo, length}) {
            AUTO_BUFFER key = {};
            AUTO_BUFFER duration = {};
            add_label(&key, line, (size_t)match.rm_so);
            if (is_said_to_be_measured(buffer_text(&key)))
                continue;
            uint64_t *count = map_counter(&counts, buffer_text(&key));
            buffer_printf(&key, " %" PRIu64, ++*count);
            for (regoff_t at = match.rm_so; at < match.rm_eo; at++)
                if (line[at] != ' ')
                    buffer_add_char(&duration, line[at]);
            map_set(found, key.data, duration.data);
        }
    }
}

static double seconds_of(const char *duration) {
    char *unit;
    double number = strtod(duration, &unit);
    if (*unit == 'm' && isdigit((unsigned char)unit[1]))
        return 60 * number + seconds_of(unit + 1);
    return number * (*unit == 's' ? 1 : *unit == 'm' ? 1e-3 : *unit == 'n' ? 1e-9 : 1e-6);
}

static void pair_durations(const Strings *recorded, const Strings *now, Strings *pairs) {
    AUTO_MAP a = {};
    AUTO_MAP b = {};
    list_durations(recorded, &a);
    list_durations(now, &b);
    for (size_t i = 0; i < a.count; i++) {
        const char *was = map_get(&a, map_key(&a, i)), *is = map_get(&b, map_key(&a, i));
        double noise = strchr(was, '.') ? NOISE_OF_FRACTIONS : NOISE_OF_WHOLE_NUMBERS;
        if (is && fabs(seconds_of(was) - seconds_of(is)) >= noise)
            strings_take(pairs, format_text(DURATION_MARK "%s %s", was, is));
    }
}

static bool looks_random(const char *word, size_t length) {
    bool has_digit = false, has_letter = false, has_inner_capital = false;
    for (size_t i = 0; i < length; i++) {
        has_digit |= isdigit((unsigned char)word[i]) != 0;
        has_letter |= isalpha((unsigned char)word[i]) != 0;
        has_inner_capital |= i && isupper((unsigned char)word[i]);
    }
    return has_inner_capital || (has_digit && has_letter);
}

/* Two draws of an id have one length, and little else in common. */
static bool are_draws(const char *a, size_t length, const char *b, size_t other_length) {
    size_t changes = 0;
    for (size_t i = 0; i < length && length == other_length; i++)
        changes += a[i] != b[i];
    return length >= ID_LENGTH_MIN && changes >= ID_CHANGES_MIN &&
           (looks_random(a, length) || looks_random(b, length));
}

static bool ends_with_id(const char *word, size_t length) {
    return length >= 2 && strncasecmp(word + length - 2, "id", 2) == 0 &&
           (length == 2 || !islower((unsigned char)word[length - 3]) || word[length - 2] == 'I');
}

/* A line that has no word beside its random ones is there for their sake, so they are its
 * substance. `*place` is where the lines part. */
static bool differ_only_in_ids(const char *line, const char *b, Strings *ids, size_t *place) {
    bool has_words = false, has_ids = false, follows_id = false;
    for (const char *a = line; *a || *b;) {
        size_t length = strspn(a, WORD_CHARACTERS), other = strspn(b, WORD_CHARACTERS);
        *place = has_ids ? *place : (size_t)(a - line);
        if (!length || !other) {
            if (*a++ != *b++)
                return false;
            continue;
        }
        bool same = length == other && memcmp(a, b, length) == 0;
        if (!same && !follows_id && !are_draws(a, length, b, other))
            return false;
        if (!same)
            strings_take(ids, format_text("%.*s %.*s", (int)length, a, (int)other, b));
        has_ids |= !same;
        has_words |= same && isalpha((unsigned char)*a);
        follows_id = same && ends_with_id(a, length);
        a += length;
        b += other;
    }
    return has_words || !has_ids;
}

static Strings split_lines(const char *text) {
    Strings lines = {};
    for (const char *end; *text; text = end + (*end != '\0')) {
        end = strchrnul(text, '\n');
        strings_take(&lines, format_text("%.*s", (int)(end - text), text));
    }
    return lines;
}

static void keep_unmarked(Strings *lines, const bool *marked) {
    AUTO_STRINGS all = *lines;
    *lines = (Strings){};
    for (size_t i = 0; i < all.count; i++)
        if (!marked[i])
            strings_add(lines, all.items[i]);
}

/* Marks as many of each line as `others` has. */
static void mark_shared(const Strings *lines, const Strings *others, bool *marked) {
    AUTO_MAP counts = {};
    for (size_t i = 0; i < others->count; i++)
        ++*map_counter(&counts, others->items[i]);
    for (size_t i = 0; i < lines->count; i++) {
        uint64_t *count = map_lookup(&counts, lines->items[i], strlen(lines->items[i]));
        if ((marked[i] = count && *count))
            --*count;
    }
}

static void drop_shared(Strings *a, Strings *b, bool any_order) {
    AUTO_FREE bool *in_a = allocate(a->count + 1, sizeof *in_a);
    AUTO_FREE bool *in_b = allocate(b->count + 1, sizeof *in_b);
    if (any_order) {
        mark_shared(a, b, in_a);
        mark_shared(b, a, in_b);
    }
    for (size_t i = 0; !any_order && i < smaller(a->count, b->count); i++)
        in_a[i] = in_b[i] = same_text(a->items[i], b->items[i]);
    keep_unmarked(a, in_a);
    keep_unmarked(b, in_b);
}

static void drop_readings(Strings *lines) {
    for (size_t i = 0; i < lines->count; i++) {
        AUTO_FREE char *line = lines->items[i];
        lines->items[i] = without_readings(line);
    }
}

static void add_quote(Buffer *out, const Strings *lines, size_t number, size_t place) {
    if (number >= lines->count) {
        buffer_add_text(out, "nothing");
        return;
    }
    const char *line = lines->items[number];
    line += utf8_whole_length(line, strnlen(line, less_by(place, QUOTE_LEAD)));
    buffer_printf(out, "\"%.*s\"", (int)utf8_whole_length(line, strnlen(line, QUOTE_MAX)), line);
}

static char *quote_change(const Strings *recorded, size_t a, const Strings *now, size_t b,
                          size_t place) {
    Buffer out = {};
    add_quote(&out, now, b, place);
    buffer_add_text(&out, " in place of ");
    add_quote(&out, recorded, a, place);
    return buffer_take(&out);
}

typedef struct {
    size_t number, place; /* of a line, and of the first time in it */
    Buffer times;         /* all of its dates and times; empty if no line is left */
} TimedLine;

static TimedLine find_timed_line(const Strings *lines, size_t from) {
    TimedLine found = {};
    for (size_t i = from; i < lines->count && !found.times.length; i++) {
        const char *line = lines->items[i];
        regoff_t length = (regoff_t)strlen(line);
        for (regmatch_t match = {0, length}; !regexec(&times, line, 1, &match, REG_STARTEND);
             match = (regmatch_t){match.rm_eo, length}) {
            if (!found.times.length)
                found = (TimedLine){.number = i, .place = (size_t)match.rm_so};
            buffer_add(&found.times, line + match.rm_so, (size_t)(match.rm_eo - match.rm_so));
        }
    }
    return found;
}

/* Pairs the lines that have a date or a time, in their order. */
static void quote_changed_times(const Strings *recorded, const Strings *now, Strings *quotes) {
    for (size_t a = 0, b = 0, count = 0; count < CHANGED_TIMES_MAX;) {
        TimedLine was = find_timed_line(recorded, a), is = find_timed_line(now, b);
        AUTO_FREE char *old_times = was.times.data;
        AUTO_FREE char *new_times = is.times.data;
        if (!old_times || !new_times)
            return;
        a = was.number + 1;
        b = is.number + 1;
        if (same_text(old_times, new_times))
            continue;
        AUTO_FREE char *quote = quote_change(recorded, was.number, now, is.number, is.place);
        strings_take(quotes, format_text(TIME_MARK "%s", quote));
        count++;
    }
}

bool texts_are_alike(const char *recorded, const char *now, bool any_order, Differences *found) {
    if (same_text(recorded, now))
        return true;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compile_readings);
    AUTO_STRINGS a = split_lines(recorded);
    AUTO_STRINGS b = split_lines(now);
    AUTO_STRINGS ids = {};
    drop_shared(&a, &b, any_order);
    pair_durations(&a, &b, &ids);
    quote_changed_times(&a, &b, &ids);
    drop_readings(&a);
    drop_readings(&b);
    drop_shared(&a, &b, any_order);
    for (size_t i = 0; i < larger(a.count, b.count); i++) {
        size_t place = 0;
        if (i < smaller(a.count, b.count) &&
            differ_only_in_ids(a.items[i], b.items[i], &ids, &place))
            continue;
        AUTO_FREE char *how = quote_change(&a, i, &b, i, place);
        snprintf(found->how, sizeof found->how, "%s", how);
        return false;
    }
    strings_add_all(&found->ids, &ids);
    return true;
}

void differences_free(Differences *found) {
    strings_free(&found->ids);
}
