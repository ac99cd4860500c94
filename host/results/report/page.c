#include "results/report/page.h"

#include "results/report/details.h"

#include <sodium/crypto_hash_sha256.h>
#include <sodium/utils.h>

#define FILE_BYTES(name) ".incbin \"plugins/trialbox/formats/html/" name "\"\n"
#define EMBED(symbol, files)                                                                       \
    extern const char symbol[] __attribute__((visibility("hidden"))); /* NOLINT: a name */         \
    __asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection")

EMBED(page_markup, FILE_BYTES("page.html"));
EMBED(page_style, FILE_BYTES("page.css"));
EMBED(page_script, FILE_BYTES("base.js") FILE_BYTES("charts.js") FILE_BYTES("overview.js")
                       FILE_BYTES("grid.js") FILE_BYTES("trial.js") FILE_BYTES("main.js"));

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
    AUTO_BUFFER text = {0};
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
    AUTO_BUFFER text = {0};
    const FrictionEvent *event = dataset->friction_events,
                        *end = event ? event + dataset->friction_event_count : NULL;
    buffer_add_char(&text, '[');
    for (size_t i = 0; i < dataset->trial_count; i++) {
        const DatasetTrial *trial = &dataset->trials[i];
        AUTO_FREE char *id = dataset_trial_id(dataset, trial);
        buffer_printf(&text, "%s[\"%s\",%zu,%zu,%zu,%d", i ? "," : "", id, trial->task, trial->arm,
                      trial->repeat, trial->status);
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

/* Each trial gets an equal share of the room that is left. Those that did not pass come first. */
static bool print_details(FILE *out, const Dataset *dataset, uint64_t room, Error *error) {
    size_t left = smaller(dataset->trial_count, PAGE_DETAILED_TRIALS_MAX);
    for (int passed = 0; passed < 2; passed++) {
        for (size_t i = 0; left && i < dataset->trial_count; i++) {
            const DatasetTrial *trial = &dataset->trials[i];
            if ((trial->status == STATUS_PASSED) != passed)
                continue;
            AUTO_FREE char *id = dataset_trial_id(dataset, trial);
            AUTO_BUFFER json = {0};
            if (!details_add(&json, &dataset->runs[0], trial->index, room / left--, error))
                return false;
            print_data(out, id, json.data);
            room -= smaller(room, json.length);
        }
    }
    return true;
}

/* For the page's content security policy, which admits only the style and script with these
 * digests. */
static void print_digest(FILE *out, const char *text) {
    unsigned char digest[crypto_hash_sha256_BYTES];
    char encoded[2 * sizeof digest];
    crypto_hash_sha256(digest, (const unsigned char *)text, strlen(text));
    sodium_bin2base64(encoded, sizeof encoded, digest, sizeof digest,
                      sodium_base64_VARIANT_ORIGINAL);
    fprintf(out, "'sha256-%s'", encoded);
}

/* Prints the markup up to its next {{gap}}, and moves past that. */
static void print_to_gap(FILE *out, const char **markup) {
    const char *gap = strstr(*markup, "{{");
    fwrite(*markup, 1, (size_t)(gap - *markup), out);
    *markup = strstr(gap, "}}") + 2;
}

bool page_print(const Dataset *dataset, const char *summary, const char *document,
                uint64_t detail_size, FILE *out, Error *error) {
    const char *markup = page_markup;
    print_to_gap(out, &markup);
    print_digest(out, page_style);
    print_to_gap(out, &markup);
    print_digest(out, page_script);
    print_to_gap(out, &markup);
    fputs(page_style, out);
    print_to_gap(out, &markup);
    print_data(out, "summary", summary);
    print_data(out, "document", document);
    print_tasks(out, dataset);
    print_trials(out, dataset);
    print_to_gap(out, &markup);
    fputs(page_script, out);
    print_to_gap(out, &markup);
    if (!print_details(out, dataset, detail_size, error))
        return false;
    fputs(markup, out);
    return true;
}
