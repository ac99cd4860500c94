/* `trialbox image build` and `trialbox image freeze`. */
#include "cli/image.h"
#include "rootfs/image/names.h"
#include "rootfs/obtain_image.h"
#include "util/files.h"
#include "util/json.h"

static bool refuse_options(const Arguments *arguments, const char *const *names, const char *why,
                           Error *error) {
    for (; *names; names++)
        if (option_given(arguments, *names))
            return fail(error, "--%s %s", *names, why);
    return true;
}

static void add_listed(const Arguments *arguments, const char *option, Strings *list) {
    const Strings *values = option_values(arguments, option);
    for (size_t i = 0; i < values->count; i++) {
        AUTO_FREE char *copy = copy_text(values->items[i]);
        for (char *rest = copy, *word; (word = strsep(&rest, ", "));)
            if (*word)
                strings_add(list, word);
    }
}

static bool build_suite(const Arguments *arguments, Store *store, Strings *names, Image *image,
                        Error *error) {
    AUTO_STRINGS packages = {};
    add_listed(arguments, "include", &packages);
    ImageSource suite = {.kind = FROM_DEBIAN,
                         .what = option_text(arguments, "debian", nullptr),
                         .mirror = option_text(arguments, "mirror", nullptr),
                         .keyring = option_text(arguments, "keyring", nullptr),
                         .packages = packages,
                         .fresh = option_given(arguments, "no-cache"),
                         .log = stderr};
    if (!names->count)
        strings_take(names, format_text("debian:%s", suite.what));
    return refuse_options(arguments,
                          ARGV("file", "build-arg", "target", "swap", "allow", "offline"),
                          "is for a Dockerfile", error) &&
           option_limits(arguments, nullptr, &suite.limits, error) &&
           image_obtain(store, &suite, image, error);
}

/* As with Docker, an ARG with no value takes the variable of that name. */
static bool read_pairs(const Arguments *arguments, const char *option, Strings *pairs,
                       Error *error) {
    const Strings *values = option_values(arguments, option);
    for (size_t i = 0; i < values->count; i++) {
        AUTO_FREE char *name = copy_text(values->items[i]);
        char *rest = name;
        strsep(&rest, "=");
        const char *value = rest || same_text(option, "swap") ? rest : getenv(name);
        if (!value)
            return fail(error, "--%s %s has no =", option, name);
        strings_set_variable(pairs, name, value);
    }
    return true;
}

static bool read_network(const Arguments *arguments, Strings *allow, Error *error) {
    const Site *site = site_load(error);
    add_listed(arguments, "allow", allow);
    if (option_given(arguments, "offline"))
        return !allow->count || fail(error, "give either --allow or --offline");
    JSON_EACH (pattern, site && !option_given(arguments, "allow") ? site->rule->network : nullptr)
        strings_add(allow, pattern->valuestring);
    return site;
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static char *dockerfile_in(const char *folder) {
    AUTO_FREE char *usual = path_join(folder, "Dockerfile");
    AUTO_FREE char *other = path_join(folder, "Containerfile");
    return copy_text(access(usual, F_OK) < 0 && access(other, F_OK) == 0 ? other : usual);
}

/* NAME PATH, or either alone: one that is there on disk is the PATH. */
static const char *name_operand(const Arguments *arguments) {
    const Strings *operands = &arguments->operands;
    if (!operands->count || operands->count == 2 || option_given(arguments, "debian"))
        return operands->count ? operands->items[0] : nullptr;
    return option_given(arguments, "tag") || access(operands->items[0], F_OK) == 0
               ? nullptr
               : operands->items[0];
}

static bool build_file(const Arguments *arguments, Store *store, Strings *names, Image *image,
                       Error *error) {
    const Strings *operands = &arguments->operands;
    size_t index = name_operand(arguments) != nullptr;
    const char *path = index < operands->count ? operands->items[index] : nullptr;
    const char *file = option_text(arguments, "file", nullptr);
    AUTO_FREE char *real = realpath(path ? path : ".", nullptr);
    if (!real)
        return fail_errno(error, "%s", path ? path : ".");
    bool is_context = !path || is_folder(path);
    if (file && !is_context)
        return fail(error, "%s is not a folder", path);
    AUTO_FREE char *dockerfile = file         ? copy_text(file)
                                 : is_context ? dockerfile_in(path ? path : "")
                                              : copy_text(path);
    AUTO_FREE char *folder = is_context ? copy_text(real) : path_parent(real);
    if (!names->count)
        strings_add(names, path_name(folder));
    AUTO_STRINGS args = {};
    AUTO_STRINGS swaps = {};
    AUTO_STRINGS allow = {};
    Amounts limits = {};
    if (!image_name_check(names->items[0], error) ||
        !refuse_options(arguments, ARGV("include", "mirror", "keyring"), "needs --debian", error) ||
        !read_pairs(arguments, "build-arg", &args, error) ||
        !read_pairs(arguments, "swap", &swaps, error) || !read_network(arguments, &allow, error) ||
        !option_limits(arguments, nullptr, &limits, error))
        return false;
    ImageSource source = {.kind = FROM_DOCKERFILE,
                          .what = dockerfile,
                          .context = is_context ? path : nullptr,
                          .target = option_text(arguments, "target", nullptr),
                          .args = args,
                          .swaps = swaps,
                          .allow = allow,
                          .limits = limits,
                          .fresh = option_given(arguments, "no-cache"),
                          .fresh_urls = true,
                          .log = stderr};
    return image_obtain(store, &source, image, error);
}

bool cli_image_build(const Arguments *arguments, Error *error) {
    bool is_suite = option_given(arguments, "debian");
    if (is_suite && arguments->operands.count > 1)
        return fail(error, "with --debian, give only a NAME");
    return image_command_make(arguments, name_operand(arguments),
                              is_suite ? build_suite : build_file, error);
}

static bool freeze_system(const Arguments *arguments, Store *store, Strings *names, Image *image,
                          Error *error) {
    if (!names->count)
        strings_take(names, format_text("system-%.10s", format_now().text));
    return system_freeze(store, option_values(arguments, "exclude"), image, error);
}

bool cli_image_freeze(const Arguments *arguments, Error *error) {
    const Strings *operands = &arguments->operands;
    return image_command_make(arguments, operands->count ? operands->items[0] : nullptr,
                              freeze_system, error);
}
