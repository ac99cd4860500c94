#include "run/remote/status.h"

#include "util/files.h"
#include "util/text.h"

#define LINES_MAX 4096

cJSON *status_read(const char *run_folder, const cJSON *job_spec, Shard shard) {
    AUTO_FREE char *path = shard_path(run_folder, job_spec, shard, "status.json");
    cJSON *status;
    json_read_fresh(path, &status, IGNORED);
    return status;
}

/* Not file_replace: a status is not worth a flush to the disk. */
bool status_write(const char *shard_folder, const cJSON *status, Buffer *last, Error *error) {
    AUTO_BUFFER text = {};
    json_print(&text, status);
    if (same_text(text.data, buffer_text(last)))
        return true;
    AUTO_FREE char *path = path_join(shard_folder, "status.json");
    AUTO_FREE char *staging = path_join(shard_folder, "status.new");
    int fd = open(staging, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    bool written = fd >= 0 && write_all(fd, text.data, text.length);
    if (fd < 0 || close(fd) < 0 || !written || rename(staging, path) < 0)
        return fail_errno(error, "can't write %s", path);
    buffer_resize(last, 0);
    buffer_add(last, text.data, text.length);
    return true;
}

static void set_whole_text(cJSON *object, const char *key, const char *text) {
    json_set(object, key, json_new_text(text, utf8_whole_length(text, strlen(text))));
}

void status_set_view(cJSON *status, const Display *display) {
    cJSON *lines = json_set(status, "lines", cJSON_CreateArray());
    json_set_text(status, "waiting", nullptr);
    for (size_t i = 0; display->lines && i < display->line_count; i++) {
        const DisplayLine *line = &display->lines[i];
        if (!line->state)
            continue;
        cJSON *item = json_append_object(lines);
        json_set_text(item, "state", line->state);
        json_set_number(item, "trial", (double)line->repeat);
        set_whole_text(item, "what", line->what);
        set_whole_text(item, "step", line->step);
        if (same_text(line->state, "waiting"))
            set_whole_text(status, "waiting", display->waiting);
    }
}

void status_add_lines(const cJSON *status, Display *display) {
    size_t count = 0;
    JSON_EACH (item, json_get(status, "lines")) {
        if (count++ == LINES_MAX)
            break;
        DisplayLine *line = APPEND(display->lines, display->line_count);
        display_line_describe(line, item);
        line->node = json_text(status, "node", "");
        line->state = json_text(item, "state", "");
        snprintf(line->what, sizeof line->what, "%s", json_text(item, "what", ""));
        snprintf(line->step, sizeof line->step, "%s", json_text(item, "step", ""));
    }
}
