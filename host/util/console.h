/* Standard output and error during a run. What is printed goes into a queue that a thread writes
 * out in order, so a stalled terminal or a full pipe holds up no trial. */
#pragma once

#include "util/memory.h"

/* Until console_finish, `stdout` and `stderr` are streams that never block. While 16 MiB are
 * waiting, what is printed is dropped. */
void console_start(void);
/* Waits until the queue is written, and says how much was dropped. */
void console_finish(void);
bool console_is_behind(void); /* whether anything is waiting */
/* For a copy of `stdout` or `stderr`, what that is now. Any other stream is returned as it is. */
FILE *console_refresh(FILE *stream);
