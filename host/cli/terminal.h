/* What a sandbox prints, on its way to the caller's terminal. */
#pragma once

#include "util/buffer.h"

/* Output comes in pieces, which may end within a character or a sequence. Starts as {}. */
typedef struct {
    Buffer pending;
    bool in_string;
} TerminalFilter;

/* Spells out every control character, as text_escape does. An empty piece ends the output. */
void terminal_escape(TerminalFilter *filter, const char *data, size_t length, Buffer *out);
/* For a shell: lets through what draws on the screen, and drops what reaches beyond it (the
 * clipboard, the title, the printer, the window) or would have the terminal echo chosen text. */
void terminal_confine(TerminalFilter *filter, const char *data, size_t length, Buffer *out);

/* Standard input's terminal passes each key on, until terminal_restore or a fatal signal. */
void terminal_make_raw(void);
void terminal_restore(void);
