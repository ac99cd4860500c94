#include "site/doctor.h"

#include "util/files.h"

static void add_finding(Checkup *checkup, const char *mend, const char *format, va_list arguments) {
    char text[sizeof(Error)];
    vsnprintf(text, sizeof text, format, arguments);
    buffer_printf(&checkup->lines, "      %s\n", text);
    if (mend)
        buffer_printf(&checkup->lines, "        to mend: %s\n", mend);
}

void checkup_fault(Checkup *checkup, const char *mend, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_finding(checkup, mend, format, arguments);
    va_end(arguments);
    checkup->faulty = true;
}

void checkup_doubt(Checkup *checkup, const char *mend, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_finding(checkup, mend, format, arguments);
    va_end(arguments);
    checkup->doubtful = true;
}

bool checkup_roots_path(Checkup *checkup, const char *path) {
    AUTO_FREE char *parent = same_text(path, "/") ? NULL : path_parent(path);
    if (parent && !checkup_roots_path(checkup, parent))
        return false;
    AUTO_FREE char *mend = format_text("chown root %s && chmod go-w %s", path, path);
    struct stat status;
    if (lstat(path, &status) < 0)
        checkup_fault(checkup, "make it as root, or install trialbox again", "%s: %m", path);
    else if (S_ISLNK(status.st_mode))
        checkup_fault(checkup, "use the real path, or a bind mount",
                      "%s is a link, and the helper follows none", path);
    else if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)))
        checkup_fault(checkup, mend, "%s can be changed by someone other than root", path);
    else
        return true;
    return false;
}
