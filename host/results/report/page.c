#include "results/report/page.h"

/* Prints JSON as a script element. Each "<" is escaped, so no text from a run can close the
 * element. That is always valid, since JSON has a "<" only within a string. */
static void print_data(FILE *out, const char *id, const char *text) {
    fprintf(out, "<script type=\"application/json\" id=\"data-%s\">", id);
    for (const char *angle; (angle = strchr(text, '<')); text = angle + 1) {
        fwrite(text, 1, (size_t)(angle - text), out);
        fputs("\\u003c", out);
    }
    fputs(text, out);
    fputs("</script>\n", out);
}

static void print_tasks(FILE *out, const Dataset *dataset) {
    AUTO_BUFFER text = {};
    buffer_add_char(&text, '[');
    for (size_t i = 0; i < dataset->task_count; i++) {
        buffer_add_text(&text, i ? ",[" : "[");
        json_print_text(&text, map_key(&dataset->task_ids, i));
        JSON_EACH (tag, json_get(dataset->tasks[i].plan, "tags")) {
            buffer_add_char(&text, ',');
            json_print(&text, tag);
        }
        buffer_add_char(&text, ']');
    }
    buffer_add_char(&text, ']');
    print_data(out, "tasks", text.data);
}

/* A list for each trial, whose items base.js gives names to. */
static void print_trials(FILE *out, const Dataset *dataset) {
    AUTO_BUFFER text = {};
    const FrictionEvent *event = dataset->friction_events,
                        *end = event ? event + dataset->friction_event_count : nullptr;
    buffer_add_char(&text, '[');
    for (size_t i = 0; i < dataset->trial_count; i++) {
        const DatasetTrial *trial = &dataset->trials[i];
        AUTO_FREE char *id = dataset_trial_id(dataset, trial);
        buffer_printf(&text, "%s[\"%s\",%zu,%zu,%zu,%d,%d", i ? "," : "", id, trial->task,
                      trial->arm, trial->repeat, trial->status, trial->suspect);
        for (; event != end && event->trial == i; event++)
            buffer_printf(&text, ",%zu", event->group);
        buffer_add_char(&text, ']');
    }
    buffer_add_char(&text, ']');
    print_data(out, "trials", text.data);
    AUTO_JSON *texts = json_new_strings(&dataset->friction_texts);
    buffer_resize(&text, 0);
    json_print(&text, texts);
    print_data(out, "friction", text.data);
}

void page_print_data(FILE *out, const Dataset *dataset, const char *summary, const char *document) {
    print_data(out, "summary", summary);
    print_data(out, "document", document);
    print_tasks(out, dataset);
    print_trials(out, dataset);
}
