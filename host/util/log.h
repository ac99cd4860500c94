/* What --verbose shows: a line on standard error for each step of preparing and running trials. */
#pragma once

#include "util/memory.h"

void log_enable(void);
/* Prints the seconds since log_enable and then the text, escaped. Until then it does nothing. */
PRINTF(1) void log_step(const char *format, ...);
