#include "rootfs/image/registry.h"

#include "rootfs/image/import.h"
#include "rootfs/image/names.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/hosts.h"
#include "util/process.h"
#include "util/progress.h"

#include <ctype.h>

#define SCHEME "docker://"

static const char *without_scheme(const char *reference) {
    return reference + (starts_with(reference, SCHEME) ? strlen(SCHEME) : 0);
}

bool registry_check_reference(const char *reference, Error *error) {
    const char *text = without_scheme(reference);
    bool ok = (isalnum((unsigned char)*text) || *text == '[') && strlen(text) < 1000 &&
              !text[strspn(text, ALPHANUMERIC "._-:/@[]")];
    return ok || fail(error, "\"%.200s\" is not a reference to an image", reference);
}

Digest registry_cache_key(const char *reference) {
    AUTO_FREE char *plain = image_name_plain(reference);
    AUTO_FREE char *text = format_text("pulled 2 %s", plain);
    return digest_of(text, strlen(text));
}

bool registry_cache_lookup(const Store *store, const char *reference, Image *image) {
    Digest cache_key = registry_cache_key(reference);
    return image_cache_lookup(store, &cache_key, image);
}

static bool is_on_loopback(const char *reference) {
    Host host;
    size_t length = strcspn(reference, "/");
    return reference[length] && host_parse(reference, length, &host) &&
           (same_text(host.name, "localhost") || same_text(host.name, "::1") ||
            (host_is_address(&host) && starts_with(host.name, "127.")));
}

/* skopeo takes a tag or a digest, but not both. The digest is the one that counts. */
static char *skopeo_source(const char *reference) {
    const char *digest = strchr(reference, '@'), *tag = strchr(path_name(reference), ':');
    if (!digest || !tag || tag > digest)
        return format_text(SCHEME "%s", reference);
    return format_text(SCHEME "%.*s%s", (int)(tag - reference), reference, digest);
}

static bool download(const Pull *pull, const char *folder, Error *error) {
    const char *reference = without_scheme(pull->reference);
    AUTO_FREE char *source = skopeo_source(reference);
    AUTO_FREE char *target = format_text("oci:%s:image", folder);
    bool insecure = pull->insecure || is_on_loopback(reference);
    /* With no option, registries.conf decides. */
    Program skopeo = {.argv = ARGV("skopeo", "copy", "--quiet", "--remove-signatures",
                                   "--retry-times=2", source, target,
                                   insecure ? "--src-tls-verify=false" : nullptr)};
    AUTO(process_result_free) ProcessResult result = {};
    if (!process_capture(&skopeo, nullptr, pull->deadline, &result, error))
        return fail_within(error, "a registry is read with skopeo, which must be installed");
    if (result.status && clock_now() >= pull->deadline)
        return fail(error, "the download took too long");
    const char *message = buffer_text(&result.errors), *last = strstr(message, "level=fatal msg=");
    message = last ? last + strlen("level=fatal msg=") : message;
    return !result.status ||
           fail(error, "skopeo failed: %.*s", (int)strcspn(message, "\n"), message);
}

bool registry_pull(Store *store, const Pull *pull, Image *image, Error *error) {
    AUTO_MEMTREE files = memtree_empty(store);
    Digest cache_key = registry_cache_key(pull->reference);
    Import import = {.cache_key = &cache_key};
    if (!registry_check_reference(pull->reference, error))
        return false;
    if (pull->log)
        text_print(pull->log, "pulling %s\n", pull->reference);
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, 0, "pulling %s", pull->reference);
    /* The download lies in the tree's own staging folder, so it is deleted as soon as it has been
     * read. */
    Staging *layout = &files.staging;
    bool pulled = staging_start_strict(store, layout, 0700, error) &&
                  download(pull, layout->path, error) &&
                  memtree_add_outside(&files, layout->path, "", nullptr, nullptr, error) &&
                  oci_import(&files, &import, image, error);
    free(import.name);
    return pulled || fail_within(error, "can't pull %s", pull->reference);
}
