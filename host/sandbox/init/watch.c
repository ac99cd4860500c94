/* Notes which files are written while a verifier runs beside the agent's processes. A look at the
 * end would miss a test that was changed and then changed back. */
#include "sandbox/init/init.h"

#include "util/archive/archive.h"
#include "util/files.h"
#include "util/map.h"

#include <signal.h>
#include <sys/inotify.h>

#define WATCHES_MAX 20000 /* beneath one path */
/* For the paths that are watched, and again for those written. They take the trial's memory. */
#define PATHS_SIZE_MAX (4 << 20)
#define WRITES (IN_MODIFY | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE)

static bool is_wanted;
static int events = -1;
static Map watched; /* from a watch's number to its path */
static Map written; /* a set of paths */
static size_t watched_size;

typedef struct {
    const char *path;
    dev_t device;
    size_t count;
} Tree;

int watch_descriptor(void) {
    return is_worker() ? -1 : events;
}

static void note_too_many(void) {
    map_add(&written, "*", 1);
}

static void note(const struct inotify_event *event) {
    const char *path = map_lookup(&watched, &event->wd, sizeof event->wd);
    if (event->mask & IN_Q_OVERFLOW || written.count >= WRITTEN_MAX ||
        written.keys.length > PATHS_SIZE_MAX) {
        note_too_many();
    } else if (path && event->mask & (WRITES | IN_MOVE_SELF)) {
        AUTO_FREE char *name = event->mask & IN_MOVE_SELF
                                   ? format_text("%s/", path)
                                   : path_join(path, event->len ? event->name : "");
        map_add(&written, name, strlen(name));
    }
}

bool watch_serve(void) {
    alignas(struct inotify_event) static char block[FRAME_DATA_MAX];
    ssize_t length = read(events, block, sizeof block);
    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (void *)(block + at);
        note(event);
        at += (ssize_t)(sizeof *event + event->len);
    }
    return length > (ssize_t)(sizeof block / 2);
}

static void add_watch(const char *path, uint32_t mask) {
    int number = inotify_add_watch(events, path, mask | IN_MASK_ADD);
    if (number < 0 && (errno == ENOSPC || errno == ENOMEM))
        note_too_many();
    if (number >= 0 && (mask != IN_MOVE_SELF || !map_lookup(&watched, &number, sizeof number)))
        map_put(&watched, &number, sizeof number, path, strlen(path) + 1);
}

/* A folder is not told of a write through a hard link elsewhere, so a test gets its own watch. */
static bool watch_entry(WalkEntry *visit, void *context, Error *) {
    Tree *tree = context;
    bool is_folder = visit->entry.kind == ENTRY_FOLDER;
    visit->skip =
        is_folder && (visit->status.st_dev != tree->device || !strcmp(visit->name, ".git") ||
                      !strcmp(visit->name, "node_modules"));
    if (visit->skip || !(is_folder || strcasestr(visit->name, "test")))
        return true;
    AUTO_FREE char *path = path_join(tree->path, visit->entry.path);
    add_watch(path, WRITES | IN_DONT_FOLLOW | (is_folder ? IN_MOVE_SELF : 0));
    watched_size += strlen(path);
    if (watched_size > PATHS_SIZE_MAX)
        note_too_many();
    return ++tree->count < WATCHES_MAX && watched_size <= PATHS_SIZE_MAX;
}

/* To move a folder above it would replace all of it. */
static void watch_tree(const char *path) {
    AUTO_FREE char *real = realpath(path, nullptr);
    struct stat status;
    if (!real || stat(real, &status) < 0)
        return;
    add_watch(path, WRITES | (S_ISDIR(status.st_mode) ? IN_MOVE_SELF : 0));
    if (!S_ISDIR(status.st_mode))
        return;
    tree_walk_in_mode(WALK_READABLE, AT_FDCWD, real, "", watch_entry,
                      (&(Tree){.path = path, .device = status.st_dev}), IGNORED);
    for (char *slash; (slash = strrchr(real, '/')) != real;) {
        *slash = '\0';
        add_watch(real, IN_MOVE_SELF);
    }
}

bool watch_report(const Buffer *payload, Error *error) {
    if (!payload->length)
        return fail(error, "bad request");
    is_wanted = is_wanted || payload->data[0] || kill(-1, 0) == 0;
    if (!is_wanted)
        return true;
    /* The agent's processes may have used up the kernel's allowance. */
    if (events < 0 && (events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        note_too_many();
    for (size_t at = 1; at < payload->length; at += strlen(payload->data + at) + 1)
        watch_tree(payload->data + at);
    for (size_t reads = 0; watch_serve() && reads < WRITTEN_MAX; reads++)
        continue;
    AUTO_FCLOSE FILE *out = channel_open_output();
    fputc('\0', out);
    fwrite(buffer_text(&written.keys), 1, written.keys.length, out);
    map_free(&written);
    return true;
}
