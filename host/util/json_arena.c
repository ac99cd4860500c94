#include "util/json_arena.h"

#include <math.h>

/* A text that is over one of these limits is left to json_parse. */
#define TEXT_MAX (4 << 20)
#define NODES_MAX 65536
#define DEPTH_MAX 32
#define MEMBERS_MAX 128 /* of one object, whose keys may each be compared with all others */
#define DIGITS_MAX 15   /* so many make a whole number that a double holds exactly */

/* Each `read_` function returns false or nullptr for what it leaves to json_parse. */
typedef struct {
    const char *at; /* in a text that ends with a NUL */
    char *strings;  /* where the next goes. None takes more room there than it took in the text. */
    cJSON *nodes, *nodes_end;
} Reader;

static cJSON *read_value(Reader *reader, int depth);

static char peek(Reader *reader) {
    while (*reader->at == ' ' || *reader->at == '\n')
        reader->at++;
    return *reader->at;
}

static bool take(Reader *reader, char wanted) {
    bool found = peek(reader) == wanted;
    reader->at += found;
    return found;
}

static char *read_string(Reader *reader) {
    static const char escaped[256] = {['"'] = '"', ['\\'] = '\\', ['n'] = '\n', ['t'] = '\t'};
    if (!take(reader, '"'))
        return nullptr;
    char *string = reader->strings, *end = string;
    const unsigned char *at = (const unsigned char *)reader->at;
    for (; *at != '"'; at++) {
        if (*at >= ' ' && *at != '\\')
            *end++ = (char)*at;
        else if (*at == '\\' && escaped[at[1]])
            *end++ = escaped[*++at];
        else
            return nullptr;
    }
    *end = '\0';
    reader->strings = end + 1;
    reader->at = (const char *)at + 1;
    return string;
}

/* Appends digits to `*whole`, and returns how many there were. */
static size_t read_digits(Reader *reader, uint64_t *whole) {
    const char *start = reader->at;
    for (; *reader->at >= '0' && *reader->at <= '9'; reader->at++)
        *whole = 10 * *whole + (uint64_t)(*reader->at - '0');
    return (size_t)(reader->at - start);
}

/* One division of two exact numbers is rounded just as strtod rounds. */
static bool read_number(Reader *reader, cJSON *node) {
    const char *start = reader->at;
    bool negative = *start == '-';
    uint64_t whole = 0;
    reader->at += negative;
    size_t digits = read_digits(reader, &whole), decimals = 0;
    if (!digits || digits >= DIGITS_MAX || (digits > 1 && start[negative] == '0'))
        return false;
    if (*reader->at == '.') {
        reader->at++;
        if (!(decimals = read_digits(reader, &whole)) || decimals > 2 * DIGITS_MAX)
            return false;
    }
    double scale = negative ? -1 : 1;
    for (size_t i = 0; i < decimals; i++)
        scale *= 10;
    node->type = cJSON_Number;
    cJSON_SetNumberHelper(node, digits + decimals <= DIGITS_MAX ? (double)whole / scale
                                                                : strtod(start, nullptr));
    if (!decimals || node->valuedouble != trunc(node->valuedouble))
        return true;
    size_t length = (size_t)(reader->at - start); /* 3.0 keeps its digits */
    node->valuestring = memcpy(reader->strings, start, length);
    node->valuestring[length] = '\0';
    reader->strings += length + 1;
    return decimals == 1;
}

/* `seen` has a bit for the hash of each earlier key, which spares most keys the search. */
static bool is_new_key(const cJSON *object, const char *key, size_t length, uint64_t *seen) {
    uint64_t bit = 1ULL << (length * 7 + (unsigned char)key[length / 2]) % 64;
    JSON_EACH (member, *seen & bit ? object : nullptr)
        if (*member->string == *key && same_text(member->string, key))
            return false;
    *seen |= bit;
    return true;
}

static bool read_children(Reader *reader, cJSON *parent, int depth) {
    bool is_object = parent->type == cJSON_Object;
    char closing = is_object ? '}' : ']';
    uint64_t seen = 0;
    size_t members = 0;
    if (take(reader, closing))
        return true;
    for (cJSON **link = &parent->child;; link = &(*link)->next) {
        char *key = is_object ? read_string(reader) : nullptr;
        if (is_object && (!key || ++members > MEMBERS_MAX || !take(reader, ':') ||
                          !is_new_key(parent, key, (size_t)(reader->strings - key - 1), &seen)))
            return false;
        if (!(*link = read_value(reader, depth + 1)))
            return false;
        (*link)->string = key;
        if (!take(reader, ','))
            return take(reader, closing);
    }
}

static bool read_word(Reader *reader, const char *word, cJSON *node, int type) {
    if (!starts_with(reader->at, word))
        return false;
    reader->at += strlen(word);
    *node = (cJSON){.type = type, .valueint = type == cJSON_True};
    return true;
}

static cJSON *read_value(Reader *reader, int depth) {
    if (reader->nodes == reader->nodes_end || depth > DEPTH_MAX)
        return nullptr;
    cJSON *node = reader->nodes++;
    *node = (cJSON){};
    switch (peek(reader)) {
    case '"':
        node->type = cJSON_String;
        return (node->valuestring = read_string(reader)) ? node : nullptr;
    case '{':
    case '[':
        node->type = *reader->at++ == '{' ? cJSON_Object : cJSON_Array;
        return read_children(reader, node, depth) ? node : nullptr;
    case 'n':
        return read_word(reader, "null", node, cJSON_NULL) ? node : nullptr;
    case 't':
        return read_word(reader, "true", node, cJSON_True) ? node : nullptr;
    case 'f':
        return read_word(reader, "false", node, cJSON_False) ? node : nullptr;
    default:
        return read_number(reader, node) ? node : nullptr;
    }
}

static const cJSON *read_document(JsonArena *arena, const char *text, size_t length) {
    size_t count = smaller(length / 2 + 1, NODES_MAX);
    char *copy = buffer_reserve(&arena->texts, 2 * length + 2);
    cJSON *nodes = (cJSON *)buffer_reserve(&arena->nodes, count * sizeof(cJSON));
    memcpy(copy, text, length);
    copy[length] = '\0';
    Reader reader = {copy, copy + length + 1, nodes, nodes + count};
    const cJSON *document = read_value(&reader, 0);
    return reader.at == copy + length ? document : nullptr;
}

const cJSON *json_arena_parse(JsonArena *arena, const char *text, size_t length, Error *error) {
    json_free(&arena->parsed);
    const cJSON *document = length <= TEXT_MAX ? read_document(arena, text, length) : nullptr;
    return document ? document : (arena->parsed = json_parse(text, length, error));
}

void json_arena_free(JsonArena *arena) {
    buffer_free(&arena->nodes);
    buffer_free(&arena->texts);
    json_free(&arena->parsed);
}
