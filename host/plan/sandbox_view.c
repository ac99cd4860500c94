#include "plan/sandbox_view.h"

#include "store/parent.h"
#include "store/text_layers.h"
#include "util/files.h"

/* The file at `path` beneath a folder of this machine. No link is followed. In a work layer,
 * what is no folder hides all that lower layers have within it, as if each were marked deleted. */
static ViewedFile look_in(SandboxView *view, const char *top, const char *path, bool is_work) {
    char *place = path_join(top, path);
    const mode_t *mode = map_lookup(&view->known, place, strlen(place));
    if (!mode) {
        AUTO_CLOSE int folder = open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);
        AUTO_CLOSE int fd = open_beneath(folder, path, O_PATH | O_NOFOLLOW);
        struct stat status = {};
        if (fd >= 0)
            fstat(fd, &status);
        else if (is_work && (errno == ENOTDIR || errno == ELOOP))
            status.st_mode = S_IFCHR;
        mode = map_put(&view->known, place, strlen(place), &status.st_mode, sizeof *mode);
    }
    return (ViewedFile){.mode = *mode, .path = place};
}

static ViewedFile look_in_layer(SandboxView *view, const struct Layer *layer, const char *path) {
    Digest holder =
        layer->kind == LAYER_BASE ? layer_holding(view->store, &layer->name, path) : layer->name;
    AUTO_FREE char *top = store_layer_path(view->store, &holder);
    if (!view->is_early || !text_layer_is_unwritten(view->store, &layer->name))
        return look_in(view, top, path, layer->kind == LAYER_WORK);
    mode_t mode = text_layer_mode(view->store, &layer->name, path);
    if (!mode && errno == ENOTDIR)
        mode = S_IFCHR;
    return (ViewedFile){.mode = mode, .is_unwritten = true, .path = path_join(top, path)};
}

/* The topmost layer that has the path decides. A device there marks a file that was deleted. */
static bool look_in_layers(SandboxView *view, LayerKind kind, const char *path, ViewedFile *file) {
    for (size_t i = view->layers.count; i-- > 0;) {
        if (view->layers.items[i].kind != kind)
            continue;
        *file = look_in_layer(view, &view->layers.items[i], path);
        if (file->mode) {
            file->mode = S_ISCHR(file->mode) ? 0 : file->mode;
            return true;
        }
        viewed_file_free(file);
    }
    return false;
}

/* The mounts are helper/mounts.c's. */
ViewedFile sandbox_view_look_up(SandboxView *view, const char *path) {
    const char *workspace = view->layout->workspace;
    const char *inside = workspace[1] ? path_within(path, workspace) : nullptr;
    bool in_usr = !view->layout->on_image && path_within(path, "/usr");
    ViewedFile file = {};
    view->workspace_looks += inside && *inside;
    if (path_within(workspace, path))
        file.mode = S_IFDIR;
    else if (inside)
        look_in_layers(view, LAYER_WORK, inside, &file);
    else if (path_within(path, "/shared") || path_within(path, "/proc") ||
             path_within(path, "/dev") || (in_usr && view->elsewhere))
        file.unknown = true;
    else if (in_usr)
        file = look_in(view, "/", path + 1, false);
    else if (!look_in_layers(view, LAYER_BASE, path + 1, &file))
        look_in_layers(view, LAYER_HOME, path + 1, &file);
    return file;
}

static bool read_link(void *view, const char *path, char target[PATH_MAX]) {
    AUTO_VIEWED_FILE file = sandbox_view_look_up(view, path);
    return S_ISLNK(file.mode) && readlink(file.path, target, PATH_MAX - 1) > 0;
}

char *sandbox_view_resolve(SandboxView *view, const char *path) {
    AUTO_FREE char *whole = path_join(view->layout->cwd, path);
    return path_resolve_with(read_link, view, whole);
}

ViewedFile sandbox_view_find(SandboxView *view, const char *path) {
    AUTO_FREE char *real = sandbox_view_resolve(view, path);
    ViewedFile file = real[1] ? sandbox_view_look_up(view, real) : (ViewedFile){.mode = S_IFDIR};
    if (S_ISLNK(file.mode)) /* links that go round in a circle */
        file.mode = 0;
    return file;
}

bool sandbox_view_make_readable(SandboxView *view, const ViewedFile *file, Error *error) {
    return !file->is_unwritten || text_layers_write(view->store, &view->layers, error);
}

void viewed_file_free(ViewedFile *file) {
    free(file->path);
    *file = (ViewedFile){};
}

void sandbox_view_free(SandboxView *view) {
    layers_free(&view->layers);
    map_free(&view->known);
}
