#include "rootfs/image/names.h"

#include "util/files.h"

#include <ctype.h>

#define NAME_LENGTH_MAX 240

char *image_name_plain(const char *name) {
    const char *prefixes[] = {"docker://", "docker.io/", "index.docker.io/", "library/"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        name += starts_with(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
    const char *tag = strrchr(name, ':');
    return format_text(
        "%.*s", (int)(tag && same_text(tag, ":latest") ? (size_t)(tag - name) : strlen(name)),
        name);
}

bool image_name_check(const char *name, Error *error) {
    AUTO_FREE char *plain = image_name_plain(name);
    Digest digest;
    if (!isalnum((unsigned char)*plain) || strlen(plain) > NAME_LENGTH_MAX ||
        plain[strspn(plain, ALPHANUMERIC "._-+:/@")])
        return fail(error,
                    "\"%.100s\" can't name an image: a name starts with a letter or digit, and has "
                    "up to %d of those and . _ - + : / @",
                    name, NAME_LENGTH_MAX);
    return !(same_text(plain, "system") || same_text(plain, "scratch") ||
             digest_parse(plain, &digest)) ||
           fail(error, "\"%s\" can't name an image: it means something else", name);
}

static void replace_all(char *text, char from, char to) {
    while ((text = strchr(text, from)))
        *text++ = to;
}

static char *link_of(const char *name) {
    AUTO_FREE char *plain = image_name_plain(name);
    replace_all(plain, '/', '%');
    return format_text("images/%s", plain);
}

static bool set_link(const Store *store, const char *path, const Digest *layer, Error *error) {
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *target = format_text("../layers/%s", layer->hex);
    AUTO_FREE char *staging = format_text("%s/.%d", folder, getpid());
    unlinkat(store->folder, staging, 0);
    return ((mkdirat(store->folder, folder, 0700) == 0 || errno == EEXIST) &&
            symlinkat(target, store->folder, staging) == 0 &&
            renameat(store->folder, staging, store->folder, path) == 0) ||
           fail_errno(error, "can't write to your store %s", store->path);
}

bool image_remember(const Store *store, const Digest *cache_key, const Digest *layer,
                    Error *error) {
    AUTO_FREE char *path = format_text("recipes/%s", cache_key->hex);
    return set_link(store, path, layer, error);
}

bool image_name_set(const Store *store, const char *name, const Digest *layer, Error *error) {
    AUTO_FREE char *path = link_of(name);
    return image_name_check(name, error) && set_link(store, path, layer, error);
}

bool image_find_hint(const Store *store, const Digest *cache_key, Digest *layer) {
    return store_read_link(store, "recipes", cache_key->hex, layer) && layer_is_image(store, layer);
}

bool image_name_find(const Store *store, const char *name, Digest *layer) {
    AUTO_FREE char *path = link_of(name);
    return store_read_link(store, "images", path_name(path), layer);
}

bool image_name_remove(const Store *store, const char *name, Error *error) {
    AUTO_FREE char *path = link_of(name);
    return unlinkat(store->folder, path, 0) == 0 || errno == ENOENT ||
           fail_errno(error, "can't remove %s", name);
}

bool image_names(const Store *store, Strings *names, Error *error) {
    AUTO_STRINGS links = {};
    if (!store_list(store, "images", &links, error))
        return false;
    for (size_t i = 0; i < links.count; i++) {
        replace_all(links.items[i], '%', '/');
        if (*links.items[i] != '.')
            strings_add(names, links.items[i]);
    }
    return true;
}

bool image_layers(const Store *store, Strings *digests, Error *error) {
    AUTO_STRINGS all = {};
    Digest layer;
    if (!store_list(store, "layers", &all, error))
        return false;
    for (size_t i = 0; i < all.count; i++)
        if (digest_parse(all.items[i], &layer) && layer_is_image(store, &layer))
            strings_add(digests, layer.hex);
    return true;
}
