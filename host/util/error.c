#include "util/error.h"

#include <errno.h>

static void compose(Error *error, const char *joint, const char *cause, const char *format,
                    va_list arguments) {
    Error composed;
    vsnprintf(composed.text, sizeof composed.text, format, arguments);
    size_t length = strlen(composed.text);
    snprintf(composed.text + length, sizeof composed.text - length, "%s%s", joint, cause);
    *error = composed;
}

void error_set(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(error, "", "", format, arguments);
    va_end(arguments);
}

void error_set_errno(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(error, ": ", strerror(errno), format, arguments);
    va_end(arguments);
}

void error_add_context(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(error, ": ", error->text, format, arguments);
    va_end(arguments);
}
