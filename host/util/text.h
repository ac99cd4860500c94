/* Text for people: safe on a terminal, and amounts as they write them. */
#pragma once

#include "util/buffer.h"

/* For strspn. */
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Both lists end with nullptr. */
bool is_one_of(const char *text, const char *const *words);
bool starts_with_any(const char *text, const char *const *prefixes);

char *make_lower(char *text); /* in place; returns it */
/* An environment variable. An empty one is not set. */
const char *variable_or(const char *name, const char *fallback);

/* Decodes one UTF-8 character. Returns its length, or 0 if the bytes are not one. */
size_t utf8_decode(const char *text, size_t length, uint32_t *code);
/* The length of the start of `text` that is UTF-8 with no NUL. */
size_t utf8_valid_length(const char *text, size_t length);
/* The length of `text` without a character that is cut off at its end. */
size_t utf8_whole_length(const char *text, size_t length);

/* Whether a terminal would act on it: a control character or a bidirectional override. */
bool is_control(uint32_t code);

/* Adds text with every control character, bidirectional override and invalid byte spelled out.
 * Newlines and tabs stay. */
void text_escape(Buffer *out, const char *text, size_t length);
/* The same as one line of at most `columns`, with spaces for newlines. Returns its width. */
size_t text_escape_line(Buffer *out, const char *text, size_t columns);
/* Prints escaped text. */
PRINTF(2) void text_print(FILE *stream, const char *format, ...);

/* Finds the known word that a mistyped one is nearest to. Starts as {.word = "..."}. */
typedef struct {
    const char *word, *best;
    size_t distance;
} Suggestion;

typedef struct {
    char text[160];
} Phrase;

void suggestion_consider(Suggestion *suggestion, const char *known);
Phrase suggestion_phrase(const Suggestion *suggestion); /* `; did you mean "..."?` or nothing */

Phrase format_now(void);                       /* "2027-01-31T09:30:00.250Z" */
Phrase format_size(uint64_t bytes);            /* "4G", "1.5M" */
Phrase format_duration(uint64_t milliseconds); /* "1h30m", "2.5s" */
