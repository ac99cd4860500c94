/* `trialbox image import`. */
#include "cli/image.h"
#include "rootfs/image/import.h"
#include "rootfs/image/names.h"
#include "rootfs/image/registry.h"
#include "util/fiber.h"
#include "util/files.h"

#include <fnmatch.h>

/* As skopeo has them. What a file holds is seen from the file. */
static const char *const transports[] = {"oci:", "oci-archive:", "docker-archive:"};

static bool is_path(const char *text) {
    return strchr("./~", *text) || same_text(text, "-") || access(text, F_OK) == 0 ||
           fnmatch("*.@(tar|tar.*|tgz|txz|tbz2|tzst)", text, FNM_EXTMATCH) == 0;
}

/* NAME SOURCE is taken too, where there is no doubt. */
static size_t source_index(const Strings *operands) {
    return operands->count == 2 && !is_path(operands->items[0]) &&
           !strstr(operands->items[0], "://") &&
           (strstr(operands->items[1], "://") || same_text(operands->items[1], "-") ||
            (!strchr(operands->items[0], ':') && is_path(operands->items[1])));
}

static char *name_after_file(const char *path) {
    AUTO_FREE char *real = realpath(path, nullptr);
    const char *name = path_name(real ? real : path), *suffix = strstr(name, ".t");
    return format_text("%.*s", (int)(suffix ? (size_t)(suffix - name) : strlen(name)), name);
}

static bool import_path(const Arguments *arguments, const char *path, Store *store, Strings *names,
                        Image *image, Error *error) {
    Import import = {.choice = option_text(arguments, "choose", nullptr)};
    bool imported = image_import(store, path, &import, image, error);
    AUTO_FREE char *given = import.name;
    if (!imported || names->count)
        return imported;
    /* A layout often has only the tag. */
    bool useful = given && !same_text(given, "latest");
    strings_take(names, useful ? copy_text(given) : name_after_file(path));
    return image_name_check(names->items[0], error) ||
           fail(error, "give the image a name: trialbox image import SOURCE NAME");
}

static bool import_source(const Arguments *arguments, Store *store, Strings *names, Image *image,
                          Error *error) {
    const char *source = arguments->operands.items[source_index(&arguments->operands)];
    for (size_t i = 0; i < LENGTH(transports); i++)
        if (starts_with(source, transports[i]))
            return import_path(arguments, source + strlen(transports[i]), store, names, image,
                               error);
    if (is_path(source))
        return import_path(arguments, source, store, names, image, error);
    if (!names->count)
        strings_add(names, source);
    Pull pull = {source, option_given(arguments, "insecure"), NEVER, stderr};
    return registry_check_reference(source, error) && image_name_check(names->items[0], error) &&
           registry_pull(store, &pull, image, error);
}

bool cli_image_import(const Arguments *arguments, Error *error) {
    const Strings *operands = &arguments->operands;
    return image_command_make(arguments, operands->items[!source_index(operands)], import_source,
                              error);
}
