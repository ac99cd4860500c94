/* JSON in the host: the helper's strict parser, made to take what programs and models really
 * write, and a printer that keeps numbers exact and always gives valid UTF-8.
 *
 * cJSON strings end at a NUL, so a NUL within one is held as the bytes C0 80. json_parse and
 * json_new_text put them in; json_print and json_add_bytes take them out. In data that is not text,
 * a C0 that would be taken for the start of such a pair is held as C0 81. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

#include <cjson/cJSON.h>

#define HELD_NUL "\xc0\x80"
#define AUTO_JSON AUTO(json_free) cJSON
#define JSON_EACH(item, parent)                                                                    \
    for (const cJSON *item = json_first(parent); item; item = item->next)

/* Takes a leading BOM. A lone surrogate becomes U+FFFD. Keys that are given twice are an error. A
 * whole number that is too long for a double, or is written as 3.0, keeps its digits in
 * `valuestring`. The caller caps `length`.
 * Returns nullptr, with an error that starts "line N: " if the text has several lines. */
cJSON *json_parse(const char *text, size_t length, Error *error);
cJSON *json_read_file(const char *path, size_t size_max, Error *error);
/* Indented, and as file_replace does. */
bool json_write_file(const char *path, const cJSON *node, Error *error);
void json_free(cJSON **node);
/* Names what people and programs write in place of JSON, if a token starts so. Else nullptr. */
const char *json_syntax_hint(const char *token);

/* Look-ups match case. A missing member, one of another type or a nullptr object gives the
 * fallback.
 */
cJSON *json_get(const cJSON *object, const char *key);
const char *json_text(const cJSON *object, const char *key, const char *fallback);
double json_number(const cJSON *object, const char *key, double fallback);
uint64_t json_count(const cJSON *object, const char *key); /* 0 unless a number above 0 */
bool json_flag(const cJSON *object, const char *key);
/* The true bytes of each string in a list. The caller frees them. */
Strings json_strings(const cJSON *list);
/* Sets the variables of a list of NAME=VALUE. */
void json_add_variables(const cJSON *list, Strings *variables);
const cJSON *json_first(const cJSON *parent);
const char *json_as_text(const cJSON *item); /* "" unless it is a string */
bool json_has_text(const cJSON *list, const char *text);

/* These replace a member of the same name. A nullptr text, or a number that is not finite, is null.
 */
cJSON *json_set(cJSON *object, const char *key, cJSON *value);
void json_set_text(cJSON *object, const char *key, const char *text);
void json_set_number(cJSON *object, const char *key, double number);
void json_set_copy(cJSON *object, const char *key, const cJSON *value); /* unless that is nullptr */
/* Copies the members of `over` into an object, which is made if it is nullptr and there are any. */
void json_merge(cJSON **object, const cJSON *over);
/* The list at that key, which is made if there is none. */
cJSON *json_list_at(cJSON *object, const char *key);
cJSON *json_append_object(cJSON *list); /* returns the new, empty object */
void json_append_once(cJSON *list, const char *text);
cJSON *json_new_text(const char *bytes, size_t length);
void json_mark_float(cJSON *number); /* so that a whole one is printed as 3.0 */
/* An Error as the members `error` and `code`. The second is false if the object has none. */
void json_set_error(cJSON *object, const Error *error);
bool json_get_error(const cJSON *object, Error *error);
cJSON *json_new_strings(const Strings *strings);
void json_add_bytes(Buffer *out, const char *held); /* a cJSON string's true bytes */

void json_print(Buffer *out, const cJSON *node);      /* one line */
void json_print_line(Buffer *out, const cJSON *node); /* with its newline */
void json_write_line(FILE *out, const cJSON *node);   /* an error stays in the stream's flag */
void json_print_indented(Buffer *out, const cJSON *node);
void json_print_text(Buffer *out, const char *text);
void json_print_number(Buffer *out, double number);
