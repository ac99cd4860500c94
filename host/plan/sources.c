#include "plan/sources.h"

#include "util/blocking.h"
#include "util/digest.h"
#include "util/fiber.h"
#include "util/files.h"

#include <sys/mman.h>
#include <zlib.h>

/* The pins that plugins use during trials. Each is first a line of the log, so that it costs the
 * same however many there are. The log is merged into the object when the trials end, or else when
 * the run goes on. */
#define LATE_PINS "sources/late.json"
#define LATE_LOG "sources/late.jsonl"
/* One wait for the whole file system is quicker than one for each of more copies than this. */
#define FEW_COPIES 16

const char *built_in_name(const char *path) {
    return path_within(path, DATA_DIR "/plugins/trialbox") ? path_within(path, DATA_DIR "/plugins")
                                                           : nullptr;
}

static char *pin_name(const char *path) {
    return built_in_name(path) ? format_text("plugin:%s", built_in_name(path))
                               : format_text("source:%s", path);
}

/* A plugin may read a file during a trial, so the disk is used off the event loop. */
typedef struct {
    const char *path;
    Buffer *text;
    Digest digest; /* of what was read */
} Transfer;

static bool read_and_digest(void *context, Error *error) {
    Transfer *transfer = context;
    bool ok = file_read(transfer->path, SOURCE_SIZE_MAX, transfer->text, error);
    transfer->digest = digest_of(transfer->text->data, transfer->text->length);
    return ok;
}

static bool read_source(const char *path, Buffer *text, Digest *digest, Error *error) {
    Transfer transfer = {.path = path, .text = text};
    bool ok = blocking_run_until(read_and_digest, &transfer, NEVER, error);
    *digest = transfer.digest;
    return ok;
}

static bool write_in_folder(void *context, Error *error) {
    const Transfer *transfer = context;
    AUTO_FREE char *folder = path_parent(transfer->path);
    return folder_make_all(folder, 0777, error) &&
           file_replace(transfer->path, transfer->text->data, transfer->text->length, error);
}

/* A line that fails is taken back, so only a crash can tear one, and that is the last. */
static bool append_line(void *context, Error *error) {
    const Transfer *transfer = context;
    AUTO_CLOSE int fd = open(transfer->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    off_t end = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (end >= 0 && write_all(fd, transfer->text->data, transfer->text->length) &&
        fdatasync(fd) == 0)
        return true;
    error_set_errno(error, "can't write %s", transfer->path);
    if (end >= 0 && ftruncate(fd, end) < 0)
        error_add_context(error, "its last line is torn");
    return false;
}

/* Fibers take turns, since two may want to write the same file. */
static bool write_in_turn(BlockingWork write, const char *path, const Buffer *text, Error *error) {
    static volatile uint64_t asked, done; /* other fibers change them while this one waits */
    for (uint64_t turn = asked++; done != turn;)
        fiber_wait(clock_now() + 1);
    bool ok = blocking_run(write, &(Transfer){.path = path, .text = (Buffer *)text}, error);
    done++;
    return ok;
}

static bool save(const char *run_folder, const char *digest, const Buffer *text, Error *error) {
    AUTO_FREE char *path = format_text("%s/sources/%s", run_folder, digest);
    return write_in_turn(write_in_folder, path, text, error);
}

bool sources_read_copy(const char *run_folder, const char *digest, Buffer *text, Error *error) {
    if (!digest_parse(digest, &(Digest){}))
        return fail(error, "its pin is no digest");
    AUTO_FREE char *copy = format_text("%s/sources/%s", run_folder, digest);
    Digest found;
    return read_source(copy, text, &found, error) &&
           (same_text(found.hex, digest) || fail(error, "%s is damaged", copy));
}

static bool add_missing_pins(const char *path, const char *text, size_t length, StringMap *pins,
                             Error *error) {
    AUTO_JSON *object = json_parse(text, length, error);
    JSON_EACH (pin, object)
        if (pin->string && cJSON_IsString(pin))
            map_set_once(pins, pin->string, strlen(pin->string), pin->valuestring);
    return object || fail_within(error, "%s", path);
}

/* The log is read first: its pins are newer, and it may be merged meanwhile. */
bool sources_load_late_pins(const char *run_folder, StringMap *pins, Error *error) {
    AUTO_FREE char *log = path_join(run_folder, LATE_LOG), *path = path_join(run_folder, LATE_PINS);
    AUTO_BUFFER text = {};
    if (!file_read(log, SOURCE_SIZE_MAX, &text, error) && error->code != ENOENT)
        return false;
    for (const char *line = buffer_text(&text), *end; (end = strchr(line, '\n')); line = end + 1)
        if (!add_missing_pins(log, line, (size_t)(end - line), pins, error))
            return false;
    buffer_resize(&text, 0);
    return file_read(path, SOURCE_SIZE_MAX, &text, error)
               ? add_missing_pins(path, buffer_text(&text), text.length, pins, error)
               : error->code == ENOENT;
}

static bool write_late_pins(const Sources *sources, Error *error) {
    AUTO_FREE char *path = path_join(sources->saved_in, LATE_PINS);
    AUTO_JSON *object = map_to_json(&sources->late);
    return json_write_file(path, object, error);
}

bool sources_merge_late_pins(const Sources *sources, Error *error) {
    AUTO_FREE char *log = path_join(sources->saved_in, LATE_LOG);
    return access(log, F_OK) < 0 ||
           (write_late_pins(sources, error) && remove_tree(AT_FDCWD, log, error));
}

static void add_unsaved(Sources *sources, const char *digest, const Buffer *text) {
    struct Source *source = APPEND(sources->unsaved, sources->unsaved_count);
    source->digest = copy_text(digest);
    buffer_add(&source->text, text->data, text->length);
}

/* A copy is kept before its pin is set, since other trials go on while it is written. */
static bool keep_copy(Sources *sources, const Digest *digest, const Buffer *text, Error *error) {
    if (sources->saved_in)
        return save(sources->saved_in, digest->hex, text, error);
    add_unsaved(sources, digest->hex, text);
    return true;
}

bool sources_add(Sources *sources, const char *name, const Buffer *text, Error *error) {
    Digest digest = digest_of(buffer_text(text), text->length);
    if (!keep_copy(sources, &digest, text, error))
        return false;
    map_set(sources->pins, name, digest.hex);
    return true;
}

/* The file itself serves in place of a lost copy, if it is still the same. */
static bool read_again(Sources *sources, const char *path, const char *name, Buffer *text,
                       Error *error) {
    AUTO_FREE char *pinned = copy_text(map_get(sources->pins, name));
    if (sources_read_copy(sources->recorded, pinned, text, error))
        return true;
    buffer_resize(text, 0);
    Digest digest;
    bool found = read_source(path, text, &digest, IGNORED);
    if (!found || (!same_text(pinned, digest.hex) && (!sources->allow_drift || sources->saved_in)))
        return fail_within(error, "%s %s, and the run's copy is lost", path,
                           found ? "has changed" : "can't be read");
    return sources_add(sources, name, text, error);
}

static bool read_and_pin(Sources *sources, const char *path, const char *name, Buffer *text,
                         Error *error) {
    if (map_get(sources->pins, name) && sources->recorded && !built_in_name(path))
        return read_again(sources, path, name, text, error);
    Digest digest;
    if (!read_source(path, text, &digest, error))
        return false;
    if (built_in_name(path)) {
        map_set(sources->pins, name, digest.hex);
        return true;
    }
    if (!map_get(sources->pins, name) && !keep_copy(sources, &digest, text, error))
        return false;
    /* Another trial may have pinned it meanwhile. */
    const char *pinned = map_set_once(sources->pins, name, strlen(name), digest.hex);
    return !pinned || same_text(pinned, digest.hex) ||
           fail(error, "%s changed while the experiment was using it", path);
}

bool sources_note_use(Sources *sources, const char *name, Error *error) {
    const char *pinned = map_get(sources->pins, name), *noted = map_get(&sources->late, name);
    if (!sources->saved_in || (noted && same_text(noted, pinned)))
        return true;
    AUTO_FREE char *log = path_join(sources->saved_in, LATE_LOG);
    AUTO_JSON *pin = cJSON_CreateObject();
    AUTO_BUFFER line = {};
    json_set_text(pin, name, pinned);
    json_print_line(&line, pin);
    if (!write_in_turn(append_line, log, &line, error))
        return false;
    map_set(&sources->late, name, pin->child->valuestring);
    return true;
}

bool sources_read(Sources *sources, const char *path, Buffer *text, Error *error) {
    AUTO_FREE char *name = pin_name(path);
    return read_and_pin(sources, path, name, text, error) &&
           (built_in_name(path) || sources_note_use(sources, name, error));
}

const char *sources_pin(const Sources *sources, const char *path) {
    AUTO_FREE char *name = pin_name(path);
    return map_get(sources->pins, name);
}

static void forget_unsaved(Sources *sources) {
    for (size_t i = 0; i < sources->unsaved_count; i++) {
        free(sources->unsaved[i].digest);
        buffer_free(&sources->unsaved[i].text);
    }
    free(sources->unsaved);
    sources->unsaved = nullptr;
    sources->unsaved_count = 0;
}

/* Also those that no Lua has asked for yet. */
static void add_recorded(Sources *sources, const char *run_folder) {
    for (size_t i = 0; sources->recorded && i < sources->pins->count; i++) {
        const char *digest = sources->pins->entries[i].value;
        AUTO_BUFFER text = {};
        AUTO_FREE char *copy = format_text("%s/sources/%s", run_folder, digest);
        if (starts_with(map_key(sources->pins, i), "source:") && access(copy, F_OK) < 0 &&
            sources_read_copy(sources->recorded, digest, &text, IGNORED))
            add_unsaved(sources, digest, &text);
    }
}

/* A valid copy is left alone, so a crash can tear only one that the run can't have relied on. */
static bool save_many(const Sources *sources, const char *run_folder, Error *error) {
    AUTO_FREE char *path = path_join(run_folder, "sources");
    if (!folder_make_all(path, 0777, error))
        return false;
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; i < sources->unsaved_count; i++) {
        const struct Source *source = &sources->unsaved[i];
        AUTO_BUFFER earlier = {};
        if (sources_read_copy(run_folder, source->digest, &earlier, IGNORED))
            continue;
        unlinkat(folder, source->digest, 0);
        AUTO_CLOSE int fd =
            openat(folder, source->digest, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd < 0 || !write_all(fd, source->text.data, source->text.length))
            return fail_errno(error, "can't write to %s", path);
    }
    return syncfs(folder) == 0 || fail_errno(error, "can't write to %s", path);
}

static bool save_unsaved(const Sources *sources, const char *run_folder, Error *error) {
    if (sources->unsaved_count > FEW_COPIES)
        return save_many(sources, run_folder, error);
    for (size_t i = 0; i < sources->unsaved_count; i++)
        if (!save(run_folder, sources->unsaved[i].digest, &sources->unsaved[i].text, error))
            return false;
    return true;
}

bool sources_save(Sources *sources, const char *run_folder, Error *error) {
    add_recorded(sources, run_folder);
    if (!save_unsaved(sources, run_folder, error))
        return false;
    free(sources->recorded);
    sources->recorded = copy_text(run_folder);
    forget_unsaved(sources);
    free(sources->saved_in);
    sources->saved_in = copy_text(run_folder);
    /* An `extend` or a `regrade` has read some files anew, and pins the rest as they are read. */
    AUTO_MAP earlier = {};
    if (!sources_load_late_pins(run_folder, &earlier, error))
        return false;
    bool same = true;
    for (size_t i = 0; i < earlier.count; i++) {
        const char *name = map_key(&earlier, i), *now = map_get(sources->pins, name);
        map_set(&sources->late, name, now ? now : map_get(&earlier, name));
        same = same && (!now || same_text(now, map_get(&earlier, name)));
    }
    return sources_merge_late_pins(sources, error) && (same || write_late_pins(sources, error));
}

void sources_free(Sources *sources) {
    forget_unsaved(sources);
    free(sources->recorded);
    free(sources->saved_in);
    map_free(&sources->late);
}

bool gunzip(Buffer *bytes, Error *error) {
    if (!starts_with(buffer_text(bytes), "\x1f\x8b"))
        return true;
    int fd = memfd_create("trialbox", MFD_CLOEXEC), count, code;
    gzFile file =
        fd >= 0 && write_all(fd, bytes->data, bytes->length) && lseek(fd, 0, SEEK_SET) == 0
            ? gzdopen(fd, "r")
            : nullptr;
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
