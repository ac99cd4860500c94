#include "util/error.h"

static void compose(Error *error, int code, const char *cause, const char *format,
                    va_list arguments) {
    Error composed;
    composed.code = code;
    vsnprintf(composed.text, sizeof composed.text, format, arguments);
    size_t length = strlen(composed.text);
    if (cause)
        snprintf(composed.text + length, sizeof composed.text - length, ": %s", cause);
    *error = composed;
}

void error_set_code(Error *error, int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(error, code, nullptr, format, arguments);
    va_end(arguments);
}

void error_set_errno(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(error, errno, strerror(errno), format, arguments);
    va_end(arguments);
}

void error_add_context(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(error, error->code, error->text, format, arguments);
    va_end(arguments);
}
