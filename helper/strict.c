#include "strict.h"

#include <stdlib.h>
#include <string.h>

static bool is_sound_escape(const char *escape) {
    if (escape[1] != 'u')
        return escape[1] != '\0';
    char digits[5] = {};
    strncpy(digits, escape + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 && strcmp(digits, "0000") != 0;
}

static void scan(const char *text, size_t length, JsonFault *fault) {
    bool quoted = false;
    int depth = 0;
    for (size_t i = 0; i < length && !fault->why; i++) {
        char c = text[i];
        fault->offset = i;
        if ((unsigned char)c < ' ' && (quoted || (c != '\t' && c != '\n' && c != '\r')))
            fault->why = "a control character or an unclosed string";
        else if (quoted && c == '\\')
            fault->why = is_sound_escape(&text[i++]) ? nullptr : "a bad \\u escape";
        else if (c == '"')
            quoted = !quoted;
        else if (!quoted && (c == '[' || c == '{') && ++depth > JSON_DEPTH_MAX)
            fault->why = "nested too deeply";
        else if (!quoted && (c == ']' || c == '}'))
            depth--;
    }
}

static int compare_keys(const void *left, const void *right) {
    return strcmp((*(const cJSON *const *)left)->string, (*(const cJSON *const *)right)->string);
}

static void check_members(const cJSON *object, JsonFault *fault) {
    const cJSON **members = calloc((size_t)cJSON_GetArraySize(object), sizeof(const cJSON *));
    if (!members) {
        *fault = (JsonFault){.why = "too large", .node = object};
        return;
    }
    size_t count = 0;
    for (const cJSON *member = object->child; member; member = member->next)
        members[count++] = member;
    qsort(members, count, sizeof(const cJSON *), compare_keys);
    for (size_t i = 1; i < count; i++)
        if (compare_keys(&members[i - 1], &members[i]) == 0)
            *fault = (JsonFault){.why = "given twice", .node = members[i]};
    free(members);
}

static void check_keys(const cJSON *node, JsonFault *fault) {
    if (cJSON_IsObject(node) && node->child)
        check_members(node, fault);
    for (const cJSON *child = node->child; child && !fault->why; child = child->next)
        check_keys(child, fault);
}

cJSON *strict_parse(const char *text, size_t length, JsonFault *fault) {
    *fault = (JsonFault){};
    scan(text, length, fault);
    if (fault->why)
        return nullptr;
    const char *end = text;
    cJSON *document = cJSON_ParseWithLengthOpts(text, length + 1, &end, true);
    if (document)
        check_keys(document, fault);
    else
        *fault = (JsonFault){.why = "not valid JSON", .offset = (size_t)(end - text)};
    return document;
}
