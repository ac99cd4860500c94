#include "inputs/sources.h"

#include "base/digest.h"
#include "base/files.h"

#include <sys/mman.h>
#include <zlib.h>

static bool save(const char *run_folder, const char *digest, const Buffer *text, Error *error) {
    AUTO_FREE char *folder = path_join(run_folder, "sources");
    AUTO_FREE char *path = path_join(folder, digest);
    return folder_make_all(folder, 0777, error) &&
           file_replace(path, text->data, text->length, error);
}

bool sources_read(Sources *sources, const char *path, Buffer *text, Error *error) {
    AUTO_FREE char *name = format_text("source:%s", path);
    const char *pinned = pins_get(sources->pins, name);
    AUTO_FREE char *copy = pinned && sources->recorded
                               ? format_text("%s/sources/%s", sources->recorded, pinned)
                               : NULL;
    if (!file_read(copy ? copy : path, SOURCE_SIZE_MAX, text, error))
        return false;
    if (path_within(path, DATA_DIR))
        return true;
    Digest digest = digest_of(text->data, text->length);
    if (pinned && !same_text(pinned, digest.hex))
        return copy ? fail(error, "%s, the run's copy of %s, is damaged", copy, path)
                    : fail(error, "%s changed while the experiment was using it", path);
    if (pinned && !copy)
        return true;
    pins_set(sources->pins, name, digest.hex);
    if (sources->saved_in)
        return save(sources->saved_in, digest.hex, text, error);
    struct Source *source = APPEND(sources->unsaved, sources->unsaved_count);
    source->digest = copy_text(digest.hex);
    buffer_add(&source->text, text->data, text->length);
    return true;
}

bool sources_exist(const Sources *sources, const char *path) {
    AUTO_FREE char *name = format_text("source:%s", path);
    struct stat status;
    return pins_get(sources->pins, name) || (stat(path, &status) == 0 && !S_ISDIR(status.st_mode));
}

static void forget_unsaved(Sources *sources) {
    for (size_t i = 0; i < sources->unsaved_count; i++) {
        free(sources->unsaved[i].digest);
        buffer_free(&sources->unsaved[i].text);
    }
    free(sources->unsaved);
    sources->unsaved = NULL;
    sources->unsaved_count = 0;
}

bool sources_save(Sources *sources, const char *run_folder, Error *error) {
    bool there = sources->recorded && same_text(sources->recorded, run_folder);
    for (size_t i = 0; i < sources->unsaved_count && !there; i++)
        if (!save(run_folder, sources->unsaved[i].digest, &sources->unsaved[i].text, error))
            return false;
    forget_unsaved(sources);
    free(sources->saved_in);
    sources->saved_in = copy_text(run_folder);
    return true;
}

void sources_free(Sources *sources) {
    forget_unsaved(sources);
    free(sources->recorded);
    free(sources->saved_in);
}

bool gunzip(Buffer *bytes, Error *error) {
    int fd = memfd_create("trialbox", MFD_CLOEXEC), count, code;
    gzFile file =
        fd >= 0 && write_all(fd, bytes->data, bytes->length) && lseek(fd, 0, SEEK_SET) == 0
            ? gzdopen(fd, "r")
            : NULL;
    if (!file) {
        close_descriptor(&fd);
        return fail_errno(error, "can't unpack");
    }
    buffer_resize(bytes, 0);
    while (bytes->length <= SOURCE_SIZE_MAX &&
           (count = gzread(file, buffer_reserve(bytes, 1 << 18), 1 << 18)) > 0)
        buffer_resize(bytes, bytes->length + (size_t)count);
    gzerror(file, &code);
    gzclose(file);
    if (bytes->length > SOURCE_SIZE_MAX)
        return fail(error, "it unpacks to more than 1 GiB");
    return code == Z_OK || fail(error, "its gzip data is damaged or cut short");
}
