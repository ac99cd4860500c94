/* `trialbox image build`, `import`, `freeze` and `tag`: the commands that give an image a name.
 * plugins/trialbox/cli/images.lua reads the words of the first two. */
#include "cli/command.h"
#include "rootfs/image/import.h"
#include "rootfs/image/names.h"
#include "rootfs/image/registry.h"
#include "rootfs/obtain_image.h"
#include "util/fiber.h"

typedef struct {
    const Arguments *arguments;
    cJSON *request; /* a trialbox.ImageRequest, or nullptr */
    Strings names;
    Store store;
    Image image;
} Making;

#define AUTO_MAKING AUTO(making_free) Making

static void making_free(Making *making) {
    image_free(&making->image);
    store_close(&making->store);
    strings_free(&making->names);
    json_free(&making->request);
}

/* The names are `name` and those of --tag, or else `fallback`. Either may be nullptr. They are
 * checked before any work is done. */
static bool begin(Making *making, const char *name, const char *fallback, Error *error) {
    Strings *names = &making->names;
    if (name)
        strings_add(names, name);
    strings_add_all(names, option_values(making->arguments, "tag"));
    if (!names->count && fallback)
        strings_add(names, fallback);
    for (size_t i = 0; i < names->count; i++)
        if (!image_name_check(names->items[i], error))
            return false;
    return store_open(&making->store, error);
}

static bool give_names(const Making *making, Error *error) {
    const Image *image = &making->image;
    for (size_t i = 0; i < making->names.count; i++) {
        AUTO_FREE char *plain = image_name_plain(making->names.items[i]);
        if (!image_name_set(&making->store, plain, &image->layer, error))
            return false;
        text_print(stdout, "%s is %.12s: %s in %ju entries\n", plain, image->layer.hex,
                   format_size(image->size).text, (uintmax_t)image->entries);
    }
    return true;
}

bool cli_image_build(const Arguments *arguments, Error *error) {
    const Site *site = site_load(error);
    AUTO_MAKING making = {.arguments = arguments};
    if (!site || !(making.request = ask_lua(arguments, "image build", site->rule->network, error)))
        return false;
    const cJSON *request = making.request;
    AUTO_STRINGS args = json_strings(json_get(request, "args"));
    AUTO_STRINGS swaps = json_strings(json_get(request, "swaps"));
    AUTO_STRINGS allow = json_strings(json_get(request, "allow"));
    AUTO_STRINGS packages = json_strings(json_get(request, "packages"));
    ImageSource source = {.kind = option_given(arguments, "debian") ? FROM_DEBIAN : FROM_DOCKERFILE,
                          .what = json_text(request, "what", ""),
                          .context = json_text(request, "context", nullptr),
                          .target = option_text(arguments, "target", nullptr),
                          .args = args,
                          .swaps = swaps,
                          .allow = allow,
                          .packages = packages,
                          .mirror = option_text(arguments, "mirror", nullptr),
                          .keyring = option_text(arguments, "keyring", nullptr),
                          .fresh = option_given(arguments, "no-cache"),
                          .fresh_urls = true,
                          .log = stderr};
    return option_limits(arguments, nullptr, &source.limits, error) &&
           begin(&making, json_text(request, "name", nullptr),
                 json_text(request, "default_name", ""), error) &&
           image_obtain(&making.store, &source, &making.image, error) && give_names(&making, error);
}

/* An archive may name its image, though a layout often has only the tag. */
static bool import_path(Making *making, const char *path, Error *error) {
    Import import = {.choice = option_text(making->arguments, "choose", nullptr)};
    bool imported = image_import(&making->store, path, &import, &making->image, error);
    AUTO_FREE char *own = import.name;
    if (!imported || making->names.count)
        return imported;
    const char *name =
        own && !same_text(own, "latest") ? own : json_text(making->request, "default_name", "");
    strings_add(&making->names, name);
    return image_name_check(name, error) ||
           fail(error, "give the image a name: trialbox image import SOURCE NAME");
}

bool cli_image_import(const Arguments *arguments, Error *error) {
    AUTO_MAKING making = {.arguments = arguments};
    if (!(making.request = ask_lua(arguments, "image import", nullptr, error)))
        return false;
    const char *name = json_text(making.request, "name", nullptr);
    const char *source = json_text(making.request, "what", "");
    if (json_flag(making.request, "is_path"))
        return begin(&making, name, nullptr, error) && import_path(&making, source, error) &&
               give_names(&making, error);
    Pull pull = {source, option_given(arguments, "insecure"), NEVER, stderr};
    return registry_check_reference(source, error) && begin(&making, name, source, error) &&
           registry_pull(&making.store, &pull, &making.image, error) && give_names(&making, error);
}

bool cli_image_freeze(const Arguments *arguments, Error *error) {
    const Strings *operands = &arguments->operands;
    AUTO_FREE char *dated = format_text("system-%.10s", format_now().text);
    AUTO_MAKING making = {.arguments = arguments};
    return begin(&making, operands->count ? operands->items[0] : nullptr, dated, error) &&
           system_freeze(&making.store, option_values(arguments, "exclude"), &making.image,
                         error) &&
           give_names(&making, error);
}

bool cli_image_tag(const Arguments *arguments, Error *error) {
    char **operands = arguments->operands.items;
    AUTO_MAKING making = {.arguments = arguments};
    return begin(&making, operands[1], nullptr, error) &&
           image_open(&making.store, operands[0], &making.image, error) &&
           give_names(&making, error);
}
