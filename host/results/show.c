#include "results/show.h"

#include "results/diff/line_diff.h"
#include "results/diff/patch.h"
#include "util/text.h"

#define KEY_COLUMNS 15

static void print_indented(FILE *out, int indent, const char *data, size_t length) {
    AUTO_BUFFER escaped = {0};
    for (Bytes rest = {data, length}; rest.length;) {
        Bytes line = bytes_take_line(&rest);
        buffer_resize(&escaped, 0);
        text_escape(&escaped, line.data, line.length - (line.data[line.length - 1] == '\n'));
        fprintf(out, "%*s%s\n", escaped.length ? indent : 0, "", buffer_text(&escaped));
    }
}

static void add_value(Buffer *out, const cJSON *value) {
    if (cJSON_IsString(value))
        json_add_bytes(out, value->valuestring);
    else
        json_print(out, value);
}

static bool is_empty(const cJSON *value) {
    return cJSON_IsNull(value) ||
           ((cJSON_IsArray(value) || cJSON_IsObject(value)) && !value->child);
}

static void print_row(FILE *out, const cJSON *row) {
    JSON_EACH (member, row) {
        AUTO_BUFFER line = {0};
        AUTO_BUFFER value = {0};
        if (is_empty(member))
            continue;
        add_value(&value, member);
        Bytes rest = {buffer_text(&value), value.length}, first = bytes_take_line(&rest);
        size_t width = text_escape_line(&line, member->string, SIZE_MAX);
        buffer_printf(&line, "%*s ", (int)(KEY_COLUMNS - smaller(width, KEY_COLUMNS)), "");
        buffer_add(&line, first.data, first.length);
        print_indented(out, 0, line.data, line.length);
        print_indented(out, KEY_COLUMNS + 1, rest.data, rest.length);
    }
}

static void print_step(FILE *out, const cJSON *step) {
    AUTO_BUFFER title = {0};
    AUTO_BUFFER text = {0};
    buffer_printf(&title, "%.0f. %s", json_number(step, "index", 0), json_text(step, "kind", "?"));
    buffer_printf(&title, " at %.1fs", json_number(step, "time", 0));
    JSON_EACH (member, cJSON_IsObject(step) ? step : NULL) {
        const char *key = member->string;
        if (same_text(key, "text")) {
            add_value(&text, member);
        } else if (!same_text(key, "index") && !same_text(key, "kind") && !same_text(key, "time")) {
            buffer_printf(&title, "  %s=", key);
            json_print(&title, member);
        }
    }
    AUTO_BUFFER line = {0};
    text_escape_line(&line, title.data, SIZE_MAX);
    fprintf(out, "  %s\n", line.data);
    print_indented(out, 6, text.data, text.length);
}

static void print_plain_line(FILE *out, const char *line, size_t length) {
    print_indented(out, 2, line, length);
}

static void print_step_line(FILE *out, const char *line, size_t length) {
    Error unused;
    AUTO_JSON *step = json_parse(line, length, &unused);
    if (step)
        print_step(out, step);
    else
        print_plain_line(out, line, length);
}

typedef struct {
    const char *title, *file;
    void (*print_line)(FILE *out, const char *line, size_t length);
} Section;

static bool print_section(const TrialFolder *folder, const Section *section, FILE *out,
                          Error *error) {
    AUTO_FCLOSE FILE *file = NULL;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    uint64_t size;
    if (!trial_file_open(folder, section->file, &file, &size, error))
        return false;
    if (!size)
        return true;
    fprintf(out, "\n%s\n", section->title);
    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;)
        section->print_line(out, line, (size_t)length);
    return !ferror(file) || fail_errno(error, "can't read the trial's %s", section->file);
}

static void print_left_out(FILE *out, const Patch *patch) {
    AUTO_BUFFER list = {0};
    for (size_t i = 0; i < patch->left_out.count; i++) {
        buffer_add_text(&list, "  ");
        text_escape_line(&list, patch->left_out.items[i], SIZE_MAX);
        buffer_add_char(&list, '\n');
    }
    if (list.length)
        fprintf(out, "Changed, but left out of the diff for their size\n%s", list.data);
}

bool show_trial(const Results *results, uint64_t index, FILE *out, Error *error) {
    AUTO(row_free) Row row = {0};
    AUTO(patch_free) Patch patch = {0};
    AUTO(trial_folder_close) TrialFolder folder = {.fd = -1};
    if (!results_read(results, index, &row, error) ||
        !trial_folder_open(results, index, &folder, error))
        return false;
    print_row(out, row.json);
    AUTO_FREE char *verifier = verifier_file_name(json_number(row.json, "grade", 1));
    const Section sections[] = {
        {"Steps", "steps.jsonl", print_step_line},    {"Output", "stdout", print_plain_line},
        {"Error output", "stderr", print_plain_line}, {"Answer", "answer", print_plain_line},
        {"Verifier", verifier, print_plain_line},
    };
    for (size_t i = 0; i < LENGTH(sections); i++)
        if (!print_section(&folder, &sections[i], out, error))
            return false;
    if (!patch_make(&folder, &patch, error))
        return false;
    fputs(patch.text.length      ? "\nDiff\n"
          : patch.left_out.count ? ""
                                 : "\nNo files changed.\n",
          out);
    print_indented(out, 2, patch.text.data, patch.text.length);
    fputs(patch.left_out.count ? "\n" : "", out);
    print_left_out(out, &patch);
    return true;
}

bool show_diff(const Results *results, uint64_t index, FILE *out, FILE *notes, Error *error) {
    bool exact = !isatty(fileno(out));
    AUTO(patch_free) Patch patch = {.with_binaries = exact};
    AUTO(trial_folder_close) TrialFolder folder = {.fd = -1};
    if (!trial_folder_open(results, index, &folder, error) || !patch_make(&folder, &patch, error))
        return false;
    if (exact)
        fwrite(buffer_text(&patch.text), 1, patch.text.length, out);
    else
        print_indented(out, 0, patch.text.data, patch.text.length);
    print_left_out(notes, &patch);
    return true;
}
