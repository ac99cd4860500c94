/* ADD of a URL. The gateway fetches it, through the proxy that a RUN of the build would use.
 *
 * The file is fetched while the build is planned, as a FROM's image is, so that the step's cache
 * key can cover its contents. It is cached as an image of its own. */
#include "gateway/client.h"
#include "rootfs/dockerfile/plan.h"
#include "rootfs/image/sha256.h"
#include "rootfs/inputs/repo.h"
#include "site/allowed.h"
#include "util/files.h"
#include "util/hosts.h"

#include <ctype.h>

/* For a build that has no limits of its own. */
#define USUAL_SIZE_MAX (16 * GIB)
#define USUAL_TIME HOUR
#define FILE_NAME "download" /* in its image */

typedef struct {
    const Build *build;
    const char *url, *path;
    bool done;
    Error *error;
} Fetch;

bool is_url(const char *source) {
    return starts_with(source, "http://") || starts_with(source, "https://");
}

/* The caller frees it. */
static char *decoded_path(const char *url) {
    const char *c = strstr(url, "://") + strlen("://");
    Buffer path = {};
    for (c += strcspn(c, "/?#"); *c && !strchr("?#", *c); c++) {
        if (*c == '%' && isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2]) &&
            !starts_with(c, "%00")) {
            buffer_add_char(&path, (char)strtol((char[]){c[1], c[2], '\0'}, nullptr, 16));
            c += 2;
        } else {
            buffer_add_char(&path, *c);
        }
    }
    buffer_add_text(&path, "");
    return buffer_take(&path);
}

bool is_git_url(const char *source) {
    AUTO_FREE char *path = is_url(source) ? decoded_path(source) : nullptr;
    const char *suffix = path ? strrchr(path, '.') : nullptr;
    return (suffix && same_text(suffix, ".git")) ||
           starts_with_any(source, ARGV("git://", "ssh://")) ||
           (starts_with(source, "git@") && strchr(source, ':'));
}

/* As in Docker, no redirect or header changes it. The caller frees it. */
static char *file_name(const char *url) {
    AUTO_FREE char *path = decoded_path(url);
    for (size_t length = strlen(path); length && path[length - 1] == '/';)
        path[--length] = '\0';
    const char *name = path_name(path);
    return copy_text(is_one_of(name, ARGV("", ".", "..")) ? "__unnamed__" : name);
}

static bool await_download(GatewayConnection *connection, uint64_t deadline, Error *error) {
    AUTO_FREE char *refusal = nullptr; /* the proxy's, which says more than libcurl can */
    for (;;) {
        AUTO_JSON *event = gateway_await(connection, deadline);
        if (!event)
            return fail(error, "the download %s",
                        fiber_cancelled() ? "was cancelled" : "ran past the build's time limit");
        const char *name = json_text(event, "event", ""), *text = json_text(event, "text", "");
        if (same_text(name, "downloaded"))
            return true;
        if (same_text(name, "fault"))
            return fail(error, "%.1000s", refusal ? refusal : text);
        if (same_text(name, "friction") && !refusal)
            refusal = copy_text(text);
    }
}

static void ask_gateway(void *context) {
    Fetch *fetch = context;
    const Build *build = fetch->build;
    uint64_t disk = build->source->limits.of[DISK];
    AUTO_JSON *config = cJSON_CreateObject();
    json_set(config, "allow", json_new_strings(&build->source->allow));
    AUTO(gateway_free)
    GatewayConnection *connection = gateway_open(config, nullptr, 0, fetch->error);
    if (!connection)
        return;
    cJSON *request = cJSON_CreateObject();
    json_set_text(request, "url", fetch->url);
    json_set_text(request, "path", fetch->path);
    json_set_number(request, "size_max",
                    (double)(disk ? smaller(disk, IMAGE_SIZE_MAX) : USUAL_SIZE_MAX));
    gateway_send(connection, "download", request);
    uint64_t deadline = build->deadline == NEVER ? clock_now() + USUAL_TIME : build->deadline;
    fetch->done = await_download(connection, deadline, fetch->error);
}

static bool fetch_to(const Build *build, const char *url, const char *path, Error *error) {
    const Strings *allow = &build->source->allow;
    const Site *site = site_load(error);
    if (!site || !access_check_hosts(site, allow, error))
        return false;
    if (!allow->count)
        return fail(error, "the build may reach no host");
    Fetch fetch = {build, url, path, false, error};
    gateway_run(ask_gateway, &fetch);
    return fetch.done;
}

static bool make_image(const Build *build, const char *url, const char *checksum,
                       const Digest *cache_key, Image *image, Error *error) {
    AUTO_MEMTREE memtree = memtree_empty(build->store);
    AUTO_FREE char *path = memtree_scratch_path(&memtree, error);
    if (!path || !fetch_to(build, url, path, error))
        return false;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fchmod(fd, 0600) < 0)
        return fail_errno(error, "can't read it");
    if ((checksum && !sha256_check_file(fd, checksum, error)) ||
        !memtree_add_outside(&memtree, path, FILE_NAME, nullptr, nullptr, error))
        return false;
    node_child(memtree.root, FILE_NAME)->place = DATA_STAGED; /* so it is linked, not copied */
    return memtree_finalize(&memtree, cache_key, image, error);
}

bool download_plan(Build *build, const char *url, const char *checksum, Download *download,
                   Error *error) {
    const ImageSource *source = build->source;
    AUTO_FREE char *shown = url_without_secret(url);
    AUTO_IMAGE image = {};
    Hasher hasher = hasher_of("download");
    hasher_add_text(&hasher, url);
    hasher_add_text(&hasher, checksum ? checksum : "");
    Digest cache_key = hasher_finish(&hasher);
    download->name = file_name(url);
    bool again = source->fresh || (source->fresh_urls && !checksum && source->allow.count);
    if (again || !image_cache_lookup(build->store, &cache_key, &image)) {
        if (build->estimate_only)
            return build->is_missing_image = true;
        if (source->log)
            text_print(source->log, "downloading %s\n", shown);
        if (!make_image(build, url, checksum, &cache_key, &image, error))
            return fail_within(error, "can't download %.300s", shown);
    }
    if (!memtree_load(build->store, &image, &download->files, error))
        return false;
    Node *file = node_child(download->files.root, FILE_NAME);
    if (!file)
        return fail(error, "your store's copy of %.300s is damaged", shown);
    file->place = DATA_OUTSIDE; /* so it is copied: gzip refuses a file that has two links */
    download->file = file;
    return true;
}
