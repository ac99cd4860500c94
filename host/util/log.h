/* What --verbose shows: a line on standard error for each step of preparing and running trials. */
#pragma once

#include "util/memory.h"

void log_enable(void);
bool log_is_enabled(void);
/* Prints the seconds since log_enable and then the text, escaped. Until then it does nothing.
 * Give it no secret, no variable's value and no argument of a command. */
PRINTF(1) void log_step(const char *format, ...);
