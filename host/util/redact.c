#include "util/redact.h"

#include <ctype.h>

static void add_once(Strings *masks, const char *text) {
    if (!strings_contain(masks, text))
        strings_add(masks, text);
}

void masks_add(Strings *masks, const char *secret) {
    AUTO_BUFFER quoted = {0};
    AUTO_BUFFER encoded = {0};
    if (strlen(secret) < SECRET_LENGTH_MIN)
        return;
    json_print_text(&quoted, secret);
    buffer_resize(&quoted, quoted.length - 1);
    for (const unsigned char *c = (const unsigned char *)secret; *c; c++)
        buffer_printf(&encoded, isalnum(*c) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
    add_once(masks, quoted.data + 1);
    add_once(masks, encoded.data);
    add_once(masks, secret);
}

/* Searches the text as it was, since one secret may hold or overlap another. */
bool mask_bytes(const Strings *masks, char *data, size_t length) {
    AUTO_BUFFER original = {0};
    for (size_t i = 0; i < masks->count && length; i++) {
        size_t size = strlen(masks->items[i]);
        for (size_t at = 0;; at += size) {
            const char *text = original.data ? original.data : data;
            const char *found = memmem(text + at, length - at, masks->items[i], size);
            if (!found)
                break;
            at = (size_t)(found - text);
            if (!original.data)
                buffer_add(&original, data, length);
            memset(data + at, '*', size);
        }
    }
    return original.data;
}

bool mask_json(const Strings *masks, cJSON *node) {
    if (!node || !masks->count)
        return false;
    bool masked =
        cJSON_IsString(node) && mask_bytes(masks, node->valuestring, strlen(node->valuestring));
    if (node->string)
        masked |= mask_bytes(masks, node->string, strlen(node->string));
    for (cJSON *child = node->child; child; child = child->next)
        masked |= mask_json(masks, child);
    return masked;
}

size_t mask_open_end(const Strings *masks, const char *data, size_t length) {
    size_t held = 0;
    for (size_t i = 0; i < masks->count; i++)
        for (size_t size = smaller(strlen(masks->items[i]) - 1, length); size > held; size--)
            if (memcmp(data + length - size, masks->items[i], size) == 0)
                held = size;
    return held;
}
