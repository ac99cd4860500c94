#include "rootfs/image/names.h"
#include "rootfs/image/oci.h"
#include "rootfs/image/sha256.h"
#include "util/files.h"

#include <sys/utsname.h>

#define INDEX_DEPTH_MAX 4
#define OCI_LAYERS_MAX 1000

const char *oci_architecture(void) {
    static const char *const names[][2] = {
        {"x86_64", "amd64"}, {"aarch64", "arm64"}, {"loongarch64", "loong64"}};
    static struct utsname machine;
    uname(&machine);
    for (size_t i = 0; i < LENGTH(names); i++)
        if (same_text(machine.machine, names[i][0]))
            return names[i][1];
    return machine.machine;
}

/* "blobs/sha256/DIGITS", or the old "DIGITS.json". The caller frees it. */
static char *digest_in_path(const char *path) {
    const char *name = path_name(path);
    name += starts_with(name, SHA256_PREFIX) ? strlen(SHA256_PREFIX) : 0;
    bool has = strspn(name, "0123456789abcdef") == 64 &&
               (starts_with(path, "blobs/sha256/") || same_text(name + 64, ".json") || !name[64]);
    return has ? format_text(SHA256_PREFIX "%.64s", name) : nullptr;
}

const Node *oci_find(MemTree *files, const char *path, char **digest, Error *error) {
    const Node *node = memtree_find(files, path, true);
    *digest = digest_in_path(path);
    return node && node->kind == ENTRY_FILE ? node
                                            : fail_as(nullptr, error, "%.200s is missing", path);
}

static cJSON *parse_file(const Node *file, const char *digest, Error *error) {
    if (file->size > OCI_JSON_MAX)
        return fail_as(nullptr, error, "it is larger than %s", format_size(OCI_JSON_MAX).text);
    AUTO_CLOSE int fd = node_open(file, error);
    AUTO_FREE char *text = allocate(file->size + 1, 1);
    Sha256 hash = sha256_start();
    if (fd < 0 || !read_exactly(fd, text, file->size))
        return fd < 0 ? nullptr : fail_errno_as(nullptr, error, "can't read it");
    sha256_update(&hash, file->size, (uint8_t *)text);
    return !digest || sha256_check(&hash, digest, error) ? json_parse(text, file->size, error)
                                                         : nullptr;
}

cJSON *oci_read_json(MemTree *files, const char *path, Error *error) {
    AUTO_FREE char *digest = nullptr;
    const Node *file = oci_find(files, path, &digest, error);
    cJSON *json = file ? parse_file(file, digest, error) : nullptr;
    if (file && !json)
        error_add_context(error, "%.200s", path);
    return json;
}

static char *blob_path(const cJSON *descriptor, Error *error) {
    const char *digest = json_text(descriptor, "digest", "");
    Digest digits;
    if (starts_with(digest, SHA256_PREFIX) && digest_parse(digest + strlen(SHA256_PREFIX), &digits))
        return format_text("blobs/sha256/%s", digits.hex);
    return fail_as(nullptr, error, "\"%.100s\" is not a SHA-256 digest", digest);
}

static bool fits_machine(const cJSON *descriptor) {
    const cJSON *platform = json_get(descriptor, "platform");
    return same_text(json_text(platform, "os", "linux"), "linux") &&
           same_text(json_text(platform, "architecture", oci_architecture()), oci_architecture());
}

static bool follow(MemTree *files, const cJSON *descriptor, int depth, OciImage *chosen,
                   Error *error) {
    AUTO_FREE char *path = blob_path(descriptor, error);
    AUTO_JSON *manifest = path ? oci_read_json(files, path, error) : nullptr;
    if (!manifest)
        return false;
    if (json_get(manifest, "manifests")) {
        JSON_EACH (item, depth < INDEX_DEPTH_MAX ? json_get(manifest, "manifests") : nullptr)
            if (fits_machine(item))
                return follow(files, item, depth + 1, chosen, error);
        return fail(error, "it has no image for linux/%s", oci_architecture());
    }
    JSON_EACH (item, json_get(manifest, "layers")) {
        char *layer = blob_path(item, error);
        if (!layer)
            return false;
        strings_take(&chosen->layers, layer);
    }
    return (chosen->config = blob_path(json_get(manifest, "config"), error));
}

static void add_names(const cJSON *item, Strings *names) {
    const char *keys[] = {"io.containerd.image.name", "org.opencontainers.image.ref.name"};
    JSON_EACH (tag, json_get(item, "RepoTags"))
        if (cJSON_IsString(tag))
            strings_take(names, image_name_plain(tag->valuestring));
    for (size_t i = 0; i < LENGTH(keys); i++) {
        const char *name = json_text(json_get(item, "annotations"), keys[i], nullptr);
        if (name)
            strings_take(names, image_name_plain(name));
    }
}

/* Several items may be one image under several names. */
static const char *identity(const cJSON *item) {
    return json_text(item, "Config", json_text(item, "digest", ""));
}

static const cJSON *pick(const cJSON *items, Import *import, Error *error) {
    AUTO_FREE char *wanted = import->choice ? image_name_plain(import->choice) : nullptr;
    AUTO_BUFFER known = {};
    const cJSON *picked = nullptr;
    bool several = false;
    JSON_EACH (item, items) {
        AUTO_STRINGS names = {};
        add_names(item, &names);
        if (!fits_machine(item))
            continue;
        if (names.count && known.length < 500)
            buffer_printf(&known, "%s%s", known.length ? ", " : "; it has ", names.items[0]);
        if (wanted && !strings_contain(&names, wanted))
            continue;
        several = several || (picked && !same_text(identity(picked), identity(item)));
        if (!picked && names.count)
            import->name = copy_text(wanted ? wanted : names.items[0]);
        picked = picked ? picked : item;
    }
    if (several)
        error_set(error, "it holds several images, so choose one with --choose%s",
                  buffer_text(&known));
    else if (!picked)
        error_set(error, "it has no image %s%sfor linux/%s%s", wanted ? wanted : "",
                  wanted ? " " : "", oci_architecture(), buffer_text(&known));
    return several ? nullptr : picked;
}

static bool read_saved(const cJSON *item, OciImage *chosen) {
    chosen->config = copy_text(json_text(item, "Config", "its configuration"));
    JSON_EACH (layer, json_get(item, "Layers"))
        strings_add(&chosen->layers, cJSON_IsString(layer) ? layer->valuestring : "a layer");
    return true;
}

bool oci_is_there(MemTree *files) {
    const Node *root = files->root;
    /* A root file system may have a manifest.json of its own. */
    return (node_child(root, "oci-layout") && node_child(root, "index.json")) ||
           (node_child(root, "manifest.json") && !node_child(root, "bin") &&
            !node_child(root, "usr"));
}

/* A newer `docker save` writes both lists, and only its own is sure to name what is there. */
bool oci_choose(MemTree *files, Import *import, OciImage *chosen, Error *error) {
    bool saved = node_child(files->root, "manifest.json");
    AUTO_JSON *index = oci_read_json(files, saved ? "manifest.json" : "index.json", error);
    const cJSON *item =
        index ? pick(saved ? index : json_get(index, "manifests"), import, error) : nullptr;
    return item && (saved ? read_saved(item, chosen) : follow(files, item, 0, chosen, error)) &&
           (chosen->layers.count <= OCI_LAYERS_MAX ||
            fail(error, "it has more than %d layers", OCI_LAYERS_MAX));
}

void oci_image_free(OciImage *image) {
    free(image->config);
    strings_free(&image->layers);
}
