#include "util/json.h"

#include "strict.h"
#include "util/files.h"
#include "util/map.h"
#include "util/text.h"

#include <inttypes.h>
#include <math.h>

#define EXACT_DIGITS 15
#define PIECE_SIZE 256

/* The value of a \uXXXX escape, or -1. */
static long escape_value(const char *text, const char *end) {
    char digits[5] = {};
    if (end - text < 6 || text[0] != '\\' || text[1] != 'u')
        return -1;
    memcpy(digits, text + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, nullptr, 16) : -1;
}

/* Copies the text with the escapes rewritten that cJSON can't take. */
static void repair(Buffer *out, const char *text, const char *end) {
    for (const char *escape; (escape = memchr(text, '\\', (size_t)(end - text)));) {
        buffer_add(out, text, (size_t)(escape - text));
        long value = escape_value(escape, end);
        size_t length = value < 0 ? smaller(2, (size_t)(end - escape)) : 6;
        if (value >> 10 == 0xd800 >> 10 && escape_value(escape + 6, end) >> 10 == 0xdc00 >> 10)
            length = 12;
        if (value == 0)
            buffer_add_text(out, HELD_NUL);
        else if (length == 6 && value >= 0xd800 && value <= 0xdfff)
            buffer_add_text(out, "\\ufffd");
        else
            buffer_add(out, escape, length);
        text = escape + length;
    }
    buffer_add(out, text, (size_t)(end - text));
}

/* Whether an odd number of backslashes come before a place within a string. */
static bool is_escaped(const char *place) {
    const char *first = place;
    while (first[-1] == '\\')
        first--;
    return (place - first) % 2;
}

/* In a valid document, the next number outside strings. Between strings there are too few bytes for
 * strcspn to pay. */
static const char *find_number(const char *text) {
    for (; *text != '-' && (*text < '0' || *text > '9'); text++)
        if (*text == '"')
            for (text++; is_escaped(text = strchr(text, '"'));)
                text++;
    return text;
}

void json_mark_float(cJSON *number) {
    double value = number->valuedouble;
    if (!(fabs(value) < 1e16 && value == (double)(long long)value))
        return;
    AUTO_BUFFER text = {};
    json_print_number(&text, value);
    number->valuestring = strchr(text.data, 'e') ? buffer_take(&text) : format_text("%.1f", value);
}

/* Walks the tree and the text together, since cJSON keeps neither digits nor places. */
static void keep_digits(cJSON *node, const char **text) {
    if (cJSON_IsNumber(node)) {
        const char *number = find_number(*text);
        size_t length = strspn(number, "-+.eE0123456789");
        if (length != strspn(number, "-0123456789"))
            json_mark_float(node);
        else if (length > EXACT_DIGITS)
            node->valuestring = format_text("%.*s", (int)length, number);
        *text = number + length;
    }
    for (cJSON *child = node->child; child; child = child->next)
        keep_digits(child, text);
}

const char *json_syntax_hint(const char *token) {
    static const char *const comment = "JSON has no comments";
    static const char *const quotes = "JSON takes only straight double quotes";
    const char *const hints[][2] = {
        {"/", comment},
        {"#", comment},
        {"'", quotes},
        {"“", quotes},
        {"”", quotes},
        {"„", quotes},
        {"NaN", "JSON has no NaN"},
        {"Infinity", "JSON has no Infinity"},
        {"-Infinity", "JSON has no Infinity"},
        {"None", "JSON has null for None"},
        {"```", "a Markdown fence"},
    };
    const char *next = *token == ',' ? token + 1 + strspn(token + 1, " \t\r\n") : "";
    if (*next == '}' || *next == ']')
        return "JSON takes no comma after the last item";
    for (size_t i = 0; i < LENGTH(hints); i++)
        if (starts_with(token, hints[i][0]))
            return hints[i][1];
    return *token & 0x80 ? "a character outside quotes that is not ASCII, such as a no-break space"
                         : nullptr;
}

/* A hint at the first mistake outside strings, up to where the parser stopped. */
static const char *find_syntax_hint(const Buffer *text, size_t offset) {
    bool quoted = false;
    for (size_t i = 0; i <= offset && i < text->length; i++) {
        if (!quoted && json_syntax_hint(text->data + i))
            return json_syntax_hint(text->data + i);
        quoted = quoted != (text->data[i] == '"');
        i += text->data[i] == '\\';
    }
    return nullptr;
}

static void describe_fault(const JsonFault *fault, const Buffer *text, Error *error) {
    if (fault->node) {
        error_set(error, "the key \"%s\" is %s", fault->node->string, fault->why);
        return;
    }
    size_t line = 1, column = 1;
    for (size_t i = 0; i < fault->offset && i < text->length; i++) {
        line += text->data[i] == '\n';
        column = text->data[i] == '\n' ? 1 : column + 1;
    }
    const char *hint = find_syntax_hint(text, fault->offset);
    error_set(error, "%s at column %zu%s%s", fault->why, column, hint ? ": " : "",
              hint ? hint : "");
    if (memchr(text->data, '\n', text->length))
        error_add_context(error, "line %zu", line);
}

cJSON *json_parse(const char *text, size_t length, Error *error) {
    AUTO_BUFFER repaired = {};
    JsonFault fault;
    repair(&repaired, text, text + length);
    cJSON *document = strict_parse(repaired.data, repaired.length, &fault);
    if (fault.why) {
        describe_fault(&fault, &repaired, error);
        cJSON_Delete(document);
        return nullptr;
    }
    const char *cursor = repaired.data;
    keep_digits(document, &cursor);
    return document;
}

cJSON *json_read_file(const char *path, size_t size_max, Error *error) {
    AUTO_BUFFER text = {};
    if (!file_read(path, size_max, &text, error))
        return nullptr;
    cJSON *document = json_parse(buffer_text(&text), text.length, error);
    if (!document)
        error_add_context(error, "%s", path);
    return document;
}

bool json_write_file(const char *path, const cJSON *node, Error *error) {
    AUTO_BUFFER text = {};
    json_print_indented(&text, node);
    return file_replace(path, text.data, text.length, error);
}

void json_free(cJSON **node) {
    cJSON_Delete(*node);
    *node = nullptr;
}

cJSON *json_get(const cJSON *object, const char *key) {
    cJSON *member = cJSON_IsObject(object) ? object->child : nullptr;
    while (member && !(member->string && *member->string == *key && same_text(member->string, key)))
        member = member->next;
    return member;
}

const char *json_text(const cJSON *object, const char *key, const char *fallback) {
    const cJSON *member = json_get(object, key);
    return member && cJSON_IsString(member) ? member->valuestring : fallback;
}

double json_number(const cJSON *object, const char *key, double fallback) {
    const cJSON *member = json_get(object, key);
    return member && cJSON_IsNumber(member) ? member->valuedouble : fallback;
}

const cJSON *json_first(const cJSON *parent) {
    return parent ? parent->child : nullptr;
}

const char *json_as_text(const cJSON *item) {
    return item && cJSON_IsString(item) ? item->valuestring : "";
}

bool json_has_text(const cJSON *list, const char *text) {
    JSON_EACH (item, list)
        if (cJSON_IsString(item) && same_text(item->valuestring, text))
            return true;
    return false;
}

cJSON *json_set(cJSON *object, const char *key, cJSON *value) {
    if (json_get(object, key))
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
    else
        cJSON_AddItemToObject(object, key, value);
    return value;
}

void json_set_text(cJSON *object, const char *key, const char *text) {
    json_set(object, key, text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

void json_set_number(cJSON *object, const char *key, double number) {
    json_set(object, key, isfinite(number) ? cJSON_CreateNumber(number) : cJSON_CreateNull());
}

uint64_t json_count(const cJSON *object, const char *key) {
    double number = json_number(object, key, 0);
    return number > 0 && number < 0x1p63 ? (uint64_t)number : 0;
}

bool json_flag(const cJSON *object, const char *key) {
    return cJSON_IsTrue(json_get(object, key));
}

Strings json_strings(const cJSON *list) {
    Strings strings = {};
    JSON_EACH (item, list) {
        Buffer bytes = {};
        json_add_bytes(&bytes, json_as_text(item));
        strings_take(&strings, buffer_take(&bytes));
    }
    return strings;
}

void json_add_variables(const cJSON *list, Strings *variables) {
    AUTO_STRINGS more = json_strings(list);
    strings_merge_variables(variables, &more);
}

void json_set_copy(cJSON *object, const char *key, const cJSON *value) {
    if (value)
        json_set(object, key, cJSON_Duplicate(value, true));
}

void json_merge(cJSON **object, const cJSON *over) {
    JSON_EACH (member, cJSON_IsObject(over) ? over : nullptr)
        json_set_copy(*object ? *object : (*object = cJSON_CreateObject()), member->string, member);
}

cJSON *json_list_at(cJSON *object, const char *key) {
    cJSON *list = json_get(object, key);
    return cJSON_IsArray(list) ? list : json_set(object, key, cJSON_CreateArray());
}

cJSON *json_append_object(cJSON *list) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(list, object);
    return object;
}

void json_append_once(cJSON *list, const char *text) {
    if (!json_has_text(list, text))
        cJSON_AddItemToArray(list, cJSON_CreateString(text));
}

/* Whether the two bytes are C0 80 or C0 81. */
static bool is_held_pair(const char *bytes) {
    return bytes[0] == '\xc0' && (bytes[1] & 0xfe) == 0x80;
}

cJSON *json_new_text(const char *bytes, size_t length) {
    AUTO_BUFFER held = {};
    const char *end = bytes + length, *plain = bytes;
    bool is_plain_text = !length || (!memchr(bytes, 0, length) && !memchr(bytes, 0xc0, length));
    for (const char *c = bytes; !is_plain_text && c < end; c++) {
        if (*c && !(c + 1 < end && is_held_pair(c)))
            continue;
        buffer_add(&held, plain, (size_t)(c - plain));
        buffer_add_text(&held, *c ? "\xc0\x81" : HELD_NUL);
        plain = c + 1;
    }
    buffer_add(&held, plain, (size_t)(end - plain));
    return cJSON_CreateString(buffer_text(&held));
}

cJSON *json_new_strings(const Strings *strings) {
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < strings->count; i++)
        cJSON_AddItemToArray(list, cJSON_CreateString(strings->items[i]));
    return list;
}

void json_add_bytes(Buffer *out, const char *held) {
    for (const char *mark; (mark = strchr(held, '\xc0')); held = mark + 1 + is_held_pair(mark)) {
        buffer_add(out, held, (size_t)(mark - held));
        buffer_add_char(out, mark[1] == '\x80' ? '\0' : *mark);
    }
    buffer_add_text(out, held);
}

/* Those that have an escape of one letter, with that letter. */
static const char SHORT_ESCAPES[256] = {['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\t'] = 't'};

/* Controls are escaped beyond what JSON asks, so that the text is safe on a terminal too. Returns
 * how many bytes it took. */
static size_t print_character(Buffer *out, const char *text) {
    uint32_t code;
    size_t size = utf8_decode(text, strnlen(text, 4), &code);
    if (!size) {
        size = starts_with(text, HELD_NUL) ? 2 : 1;
        buffer_add_text(out, size == 2 ? "\\u0000" : "\\ufffd");
    } else if (is_control(code) || code == 0x2028 || code == 0x2029) {
        buffer_printf(out, "\\u%04x", code);
    } else {
        buffer_add(out, text, size);
    }
    return size;
}

/* Adds the printable ASCII at the start, and returns where that ends. */
static const char *print_ascii(Buffer *out, const char *text) {
    const char *limit = text + strnlen(text, PIECE_SIZE);
    char *end = buffer_reserve(out, 2 * (size_t)(limit - text));
    for (; text < limit; text++) {
        char letter = SHORT_ESCAPES[(unsigned char)*text];
        if (letter) {
            *end++ = '\\';
            *end++ = letter;
        } else if (*text >= ' ' && *text < 0x7f) {
            *end++ = *text;
        } else {
            break;
        }
    }
    buffer_resize(out, (size_t)(end - out->data));
    return text;
}

void json_print_text(Buffer *out, const char *text) {
    buffer_add_char(out, '"');
    while (*text) {
        const char *rest = print_ascii(out, text);
        text = rest > text ? rest : text + print_character(out, text);
    }
    buffer_add_char(out, '"');
}

/* Most numbers have at most six decimals, and for those this is ten times as quick as printf. */
static bool print_short_number(Buffer *out, double number) {
    uint64_t millionths = fabs(number) < 1e9 ? (uint64_t)(fabs(number) * 1e6 + 0.5) : 0;
    if ((double)millionths / 1e6 != fabs(number) || (number && millionths < 100))
        return false;
    char text[24], *end = text + sizeof text, *start = end;
    for (uint64_t rest = millionths, place = 0; rest || place <= 6; rest /= 10, place++) {
        if (place == 6 && start < end)
            *--start = '.';
        if (rest % 10 || start < end || place >= 6)
            *--start = (char)('0' + rest % 10);
    }
    if (number < 0)
        *--start = '-';
    buffer_add(out, start, (size_t)(end - start));
    return true;
}

void json_print_number(Buffer *out, double number) {
    char text[32] = "null";
    if (print_short_number(out, number))
        return;
    if (fabs(number) < 1e15 && number == (double)(long long)number)
        snprintf(text, sizeof text, "%lld", (long long)number);
    else
        for (int digits = EXACT_DIGITS; isfinite(number) && digits <= 17; digits++)
            if (snprintf(text, sizeof text, "%.*g", digits, number) &&
                strtod(text, nullptr) == number)
                break;
    buffer_add_text(out, text);
}

static void start_line(Buffer *out, int depth) {
    buffer_add_char(out, '\n');
    while (depth--)
        buffer_add_text(out, "  ");
}

/* Bytes that are no UTF-8 all print alike, and json_parse refuses a key that comes twice. So a key
 * with such bytes gets a number if it would look like another. `uses` counts the object's keys. */
static void print_key(Buffer *out, const cJSON *object, const char *key, Map *uses) {
    size_t start = out->length;
    json_print_text(out, key);
    if (out->length - start == strlen(key) + 2 || !strstr(out->data + start, "\\ufffd"))
        return;
    AUTO_JSON *printed = json_parse(out->data + start, out->length - start, IGNORED);
    if (same_text(json_as_text(printed), key))
        return;
    JSON_EACH (member, uses->count ? nullptr : object)
        *map_counter(uses, member->string) = 1;
    AUTO_BUFFER name = {};
    buffer_add_text(&name, json_as_text(printed));
    for (uint64_t number; (number = ++*map_counter(uses, name.data)) > 1;) {
        buffer_printf(&name, " (%" PRIu64 ")", number);
        buffer_resize(out, start);
        json_print_text(out, name.data);
    }
}

/* `depth` is negative for one line. */
static void print_node(Buffer *out, const cJSON *node, int depth) {
    bool object = cJSON_IsObject(node);
    if (cJSON_IsString(node)) {
        json_print_text(out, node->valuestring);
    } else if (cJSON_IsRaw(node) || (cJSON_IsNumber(node) && node->valuestring)) {
        buffer_add_text(out, node->valuestring);
    } else if (cJSON_IsNumber(node)) {
        json_print_number(out, node->valuedouble);
    } else if (object || cJSON_IsArray(node)) {
        AUTO_MAP uses = {};
        buffer_add_char(out, object ? '{' : '[');
        JSON_EACH (child, node) {
            if (depth >= 0)
                start_line(out, depth + 1);
            if (object) {
                print_key(out, node, child->string, &uses);
                buffer_add_text(out, depth < 0 ? ":" : ": ");
            }
            print_node(out, child, depth < 0 ? depth : depth + 1);
            if (child->next)
                buffer_add_char(out, ',');
            else if (depth >= 0)
                start_line(out, depth);
        }
        buffer_add_char(out, object ? '}' : ']');
    } else {
        buffer_add_text(out, cJSON_IsTrue(node) ? "true" : cJSON_IsFalse(node) ? "false" : "null");
    }
}

void json_print(Buffer *out, const cJSON *node) {
    print_node(out, node, -1);
}

void json_print_line(Buffer *out, const cJSON *node) {
    json_print(out, node);
    buffer_add_char(out, '\n');
}

void json_write_line(FILE *out, const cJSON *node) {
    AUTO_BUFFER line = {};
    json_print_line(&line, node);
    fwrite(line.data, 1, line.length, out);
}

void json_print_indented(Buffer *out, const cJSON *node) {
    print_node(out, node, 0);
    buffer_add_char(out, '\n');
}

void json_set_error(cJSON *object, const Error *error) {
    json_set_text(object, "error", error->text);
    json_set_number(object, "code", error->code);
}

bool json_get_error(const cJSON *object, Error *error) {
    const char *text = json_text(object, "error", nullptr);
    if (text)
        error_set_code(error, (int)json_number(object, "code", 0), "%s", text);
    return text;
}
