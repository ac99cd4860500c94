#include "util/log.h"

#include "util/fiber.h"
#include "util/text.h"

#define LINE_COLUMNS 400

static bool enabled;
static uint64_t began;

void log_enable(void) {
    enabled = true;
    began = clock_now();
}

bool log_is_enabled(void) {
    return enabled;
}

void log_step(const char *format, ...) {
    if (!enabled)
        return;
    char text[4 * LINE_COLUMNS];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    AUTO_BUFFER line = {};
    text_escape_line(&line, text, LINE_COLUMNS);
    fprintf(stderr, "[%7.3f] %s\n", (double)(clock_now() - began) / 1000, buffer_text(&line));
}
