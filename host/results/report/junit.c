#include "results/report/junit.h"

#include "util/text.h"

#include <math.h>

static void print_attribute(FILE *out, const char *name, const char *value) {
    AUTO_BUFFER text = {0};
    text_escape(&text, value, strlen(value));
    fprintf(out, " %s=\"", name);
    for (const char *c = buffer_text(&text); *c; c++) {
        if (starts_with(c, "\uFFFE") ||
            starts_with(c, "\uFFFF")) { /* XML has no way to say these */
            fputs("\uFFFD", out);
            c += 2;
        } else if (strchr("<>&\"\n\t", *c)) {
            fprintf(out, "&#%d;", *c);
        } else {
            putc_unlocked(*c, out);
        }
    }
    putc('"', out);
}

static double seconds_of(const DatasetTrial *trial) {
    return isfinite(trial->usage[RESOURCE_SECONDS]) ? trial->usage[RESOURCE_SECONDS] : 0;
}

/* `numbers` is NULL for all trials. */
static void print_totals(FILE *out, const Dataset *dataset, const size_t *numbers, size_t count) {
    size_t statuses[STATUS_COUNT] = {0};
    double seconds = 0;
    for (size_t i = 0; i < count; i++) {
        const DatasetTrial *trial = &dataset->trials[numbers ? numbers[i] : i];
        statuses[trial->status]++;
        seconds += seconds_of(trial);
    }
    fprintf(out, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\" time=\"%.3f\">\n",
            count, statuses[STATUS_FAILED], statuses[STATUS_ERROR], statuses[STATUS_UNGRADED],
            seconds);
}

static bool print_case(FILE *out, const Dataset *dataset, const DatasetTrial *trial, Error *error) {
    static const struct {
        const char *element, *key, *fallback;
    } outcomes[STATUS_COUNT] = {
        [STATUS_FAILED] = {"failure", "reason", "the verifier did not pass it"},
        [STATUS_UNGRADED] = {"skipped", "reason", "the task has no verifier"},
        [STATUS_ERROR] = {"error", "error", "an error"},
    };
    AUTO_FREE char *name =
        format_text("%s #%zu", names_text(&dataset->task_ids, trial->task), trial->repeat);
    AUTO(row_free) Row row = {0};
    fputs("    <testcase", out);
    print_attribute(out, "classname", dataset->arms[trial->arm].label);
    print_attribute(out, "name", name);
    fprintf(out, " time=\"%.3f\"%s", seconds_of(trial), trial->status ? ">" : "/>\n");
    if (trial->status == STATUS_PASSED)
        return true;
    if (!results_read(&dataset->runs[0], trial->index, &row, error))
        return false;
    AUTO_FREE char *id = dataset_trial_id(dataset, trial);
    const char *element = outcomes[trial->status].element;
    fprintf(out, "<%s", element);
    print_attribute(
        out, "message",
        json_text(row.json, outcomes[trial->status].key, outcomes[trial->status].fallback));
    fprintf(out, ">trial %s</%s></testcase>\n", id, element);
    return true;
}

bool junit_print(const Dataset *dataset, FILE *out, Error *error) {
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", out);
    print_attribute(out, "name", json_text(dataset->runs[0].plan, "name", ""));
    print_totals(out, dataset, NULL, dataset->trial_count);
    for (const DatasetArm *arm = dataset->arms; arm < dataset->arms + dataset->arm_count; arm++) {
        fputs("  <testsuite", out);
        print_attribute(out, "name", arm->label);
        print_totals(out, dataset, arm->trials, arm->count);
        for (size_t i = 0; i < arm->count; i++)
            if (!print_case(out, dataset, &dataset->trials[arm->trials[i]], error))
                return false;
        fputs("  </testsuite>\n", out);
    }
    fputs("</testsuites>\n", out);
    return true;
}
