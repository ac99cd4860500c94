/* `read`, `write`, `copy_out` and `copy_in`. No file is ever held whole. */
#include "run/serve/served.h"

static const struct {
    const char *name;
    EntryKind kind;
    uint32_t usual_mode;
} kinds[] = {
    {"file", ENTRY_FILE, 0644}, {"folder", ENTRY_FOLDER, 0755}, {"link", ENTRY_LINK, 0777}};

static bool send_data(void *request, const char *data, size_t length, Error *error) {
    return request_send_data(request, "data", data, length, error);
}

static bool read_file(Visit *visit, cJSON *, Error *error) {
    return sandbox_read_to(visit->channel, visit->path, send_data, visit->request, error);
}

bool serve_read(ClientRequest *request, cJSON *result, Error *error) {
    return visit_sandbox(request, read_file, false, result, error);
}

static bool is_utf8(const char *text) {
    return !text[utf8_valid_length(text, strlen(text))];
}

static bool send_entry(void *request, const Entry *entry, const char *target, Error *error) {
    if (!is_utf8(entry->path) || (target && !is_utf8(target)))
        return fail_code(error, EILSEQ, "%s: a name is not UTF-8; copy an archive", entry->path);
    cJSON *members = cJSON_CreateObject();
    json_set_text(members, "path", entry->path);
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (kinds[i].kind == entry->kind)
            json_set_text(members, "kind", kinds[i].name);
    json_set_number(members, "mode", entry->mode);
    json_set_number(members, "size", entry->kind == ENTRY_FILE ? (double)entry->size : 0);
    if (target)
        json_set_text(members, "target", target);
    return request_send(request, "entry", members, error);
}

static bool read_tree(Visit *visit, cJSON *, Error *error) {
    return sandbox_read_tree(visit->channel, visit->path, send_entry, send_data, visit->request,
                             error);
}

bool serve_copy_out(ClientRequest *request, cJSON *result, Error *error) {
    return visit_sandbox(request, read_tree, false, result, error);
}

static bool write_entry(Sandbox *channel, const cJSON *given, Error *error) {
    const char *target = json_text(given, "target", nullptr);
    AUTO_FREE Entry *entry = allocate(1, sizeof *entry);
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (same_text(kinds[i].name, json_text(given, "kind", ""))) {
            entry->kind = kinds[i].kind;
            entry->mode = (uint32_t)json_number(given, "mode", kinds[i].usual_mode) & 01777;
        }
    if (!entry->kind || (entry->kind == ENTRY_LINK && !target))
        return fail_code(error, ERROR_BAD_REQUEST,
                         "an entry's `kind` must be file, folder, or link with a `target`");
    entry->size = entry->kind == ENTRY_FILE ? json_count(given, "size") : 0;
    snprintf(entry->path, sizeof entry->path, "%s", json_text(given, "path", ""));
    return sandbox_write_entry(channel, entry, entry->kind == ENTRY_LINK ? target : nullptr, error);
}

static bool write_inputs(Visit *visit, Error *error) {
    for (bool ended = false; !ended; request_drop_input(visit->request)) {
        const Input *input = request_await_input(visit->request, error);
        if (!input || (input->entry && !write_entry(visit->channel, input->entry, error)) ||
            (input->data.length &&
             !sandbox_write_data(visit->channel, input->data.data, input->data.length, error)))
            return false;
        ended = input->is_end;
    }
    return sandbox_write_end(visit->channel, error);
}

static bool write_file(Visit *visit, cJSON *, Error *error) {
    sandbox_write_begin(visit->channel, visit->path);
    return write_inputs(visit, error);
}

bool serve_write(ClientRequest *request, cJSON *result, Error *error) {
    return visit_sandbox(request, write_file, false, result, error);
}

static bool write_tree(Visit *visit, cJSON *, Error *error) {
    sandbox_write_tree_begin(visit->channel, visit->path);
    return write_inputs(visit, error);
}

bool serve_copy_in(ClientRequest *request, cJSON *result, Error *error) {
    return visit_sandbox(request, write_tree, false, result, error);
}
