#include "results/report/friction.h"

#include "util/text.h"

#include <ctype.h>

#define TEXT_MAX 300

static const char *const NAMING_WORDS[] = {"http",   "http/#", "http/#.#", "status", "code",
                                           "error",  "errno",  "exit",     "exited", "returned",
                                           "signal", "port",   nullptr};

/* Whether the number that follows `key` says what went wrong or where, as in "HTTP 500" and
 * "port 22". Other numbers, such as counts, times and ids, vary between cases of one trouble. */
static bool names_next_number(const char *key, size_t length) {
    while (length && strchr(" :=(\"'", key[length - 1]))
        length--;
    size_t start = length;
    while (start && !strchr(" _:=(\"'", key[start - 1]))
        start--;
    char word[TEXT_MAX + 1] = {};
    memcpy(word, key + start, length - start);
    return is_one_of(word, NAMING_WORDS);
}

/* A digit or two after letters are part of a name, as in "python3" and "sha1". */
static bool ends_name(const char *text, size_t at, size_t digits) {
    return at && digits <= 2 && isalpha((unsigned char)text[at - 1]) &&
           !isalpha((unsigned char)text[at + digits]);
}

static size_t find_group(Dataset *dataset, const char *text) {
    char key[TEXT_MAX + 1];
    size_t length = 0, kept = utf8_whole_length(text, strnlen(text, TEXT_MAX));
    for (size_t i = 0; i < kept; i++) {
        size_t digits = smaller(strspn(text + i, "0123456789"), kept - i);
        int c = (unsigned char)text[i];
        if (digits && (ends_name(text, i, digits) || names_next_number(key, length))) {
            memcpy(key + length, text + i, digits);
            length += digits;
        } else if (!isspace(c) || !length || key[length - 1] != ' ') {
            key[length++] = (char)(digits ? '#' : isspace(c) ? ' ' : tolower(c));
        }
        i += digits ? digits - 1 : 0;
    }
    size_t group = map_add(&dataset->friction_keys, key, length);
    if (group == dataset->friction_texts.count)
        strings_take(&dataset->friction_texts,
                     format_text("%.*s%s", (int)kept, text, text[kept] ? "…" : ""));
    return group;
}

static int compare_events(const void *left, const void *right) {
    const FrictionEvent *a = left, *b = right;
    if (a->group != b->group)
        return a->group > b->group ? 1 : -1;
    return (a->step > b->step) - (a->step < b->step);
}

bool friction_add(Dataset *dataset, size_t trial, const cJSON *row) {
    const cJSON *texts = json_get(row, "friction");
    const cJSON *step = json_first(texts) ? json_first(json_get(row, "friction_steps")) : nullptr;
    size_t first = dataset->friction_event_count;
    JSON_EACH (text, texts) {
        size_t number = step && step->valueint > 0 ? (size_t)step->valueint : 0;
        if (cJSON_IsString(text))
            *APPEND(dataset->friction_events, dataset->friction_event_count) =
                (FrictionEvent){find_group(dataset, text->valuestring), trial, number};
        step = step ? step->next : nullptr;
    }
    if (dataset->friction_event_count == first)
        return false;
    qsort(dataset->friction_events + first, dataset->friction_event_count - first,
          sizeof(FrictionEvent), compare_events);
    size_t last = first;
    for (size_t i = first; i < dataset->friction_event_count; i++)
        if (dataset->friction_events[i].group != dataset->friction_events[last].group)
            dataset->friction_events[++last] = dataset->friction_events[i];
    dataset->friction_event_count = last + 1;
    return true;
}
