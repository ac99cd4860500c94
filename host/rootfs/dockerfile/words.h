/* Quotes and variables in a Dockerfile's words. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

#define EXPANDED_SIZE_MAX ((size_t)4 << 20)

typedef struct {
    const Strings *variables;
    char escape;
    bool keeps_quotes; /* as in a heredoc */
} Expander;

/* Takes $NAME and ${NAME}, the latter also with :- - :+ + :? ? # ## % %% / and //. The caller
 * frees the text. nullptr is an error. */
char *expand(const Expander *expander, const char *text, Error *error);
/* Cuts text into words, which keep their quotes. */
void split_words(const char *text, char escape, Strings *words);
