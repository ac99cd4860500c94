#include "gateway/secret_file.h"

#include "util/digest.h"
#include "util/files.h"

char *secret_file_variable(const char *path) {
    return format_text("TRIALBOX_FILE_%.32s", digest_of(path, strlen(path)).hex);
}

bool secret_file_read(const char *path, size_t size_max, Buffer *out, Error *error) {
    AUTO_FREE char *variable = secret_file_variable(path);
    const char *text = getenv(variable);
    if (text)
        buffer_add_text(out, text);
    return text || file_read(path, size_max, out, error);
}
