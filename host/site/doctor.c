/* Collecting what the probes find. */
#include "site/doctor.h"

#include "util/files.h"

void checkup_add(Checkup *checkup, bool is_error, const char *fix, const char *format, ...) {
    char text[sizeof(Error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    buffer_printf(&checkup->lines, "      %s\n", text);
    if (fix)
        buffer_printf(&checkup->lines, "        to mend: %s\n", fix);
    checkup->has_error |= is_error;
    checkup->has_warning |= !is_error;
}

bool checkup_root_owned(Checkup *checkup, const char *path) {
    AUTO_FREE char *parent = same_text(path, "/") ? nullptr : path_parent(path);
    if (parent && !checkup_root_owned(checkup, parent))
        return false;
    AUTO_FREE char *fix = format_text("chown root %s && chmod go-w %s", path, path);
    struct stat status;
    if (lstat(path, &status) < 0)
        checkup_error(checkup, "make it as root, or install trialbox again", "%s: %m", path);
    else if (S_ISLNK(status.st_mode))
        checkup_error(checkup, "use the real path, or a bind mount",
                      "%s is a link, and the helper follows none", path);
    else if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)))
        checkup_error(checkup, fix, "%s can be changed by someone other than root", path);
    else
        return true;
    return false;
}
