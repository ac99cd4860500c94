#include "results/report/document.h"

#include "results/report/section.h"

#define FRICTION_ROWS 10
#define FRICTION_LINKS 3

static const Column ARM_COLUMNS[] = {
    {"Arm", .key = "label"},
    {"Trials", .key = "trials", number_count},
    {"Passed", .key = "passed", number_count},
    {"Failed", .key = "failed", number_count},
    {"Ungraded", .key = "ungraded", number_count, .optional = true},
    {"Errors", .key = "errors", number_count},
    {"Friction", .key = "friction", number_count},
    {"Pass rate", .key = "pass_rate", number_percent},
    {"95% interval", .key = "interval", number_percent, .optional = true},
    {0},
};

static const Column COMPARISON_COLUMNS[] = {
    {"Arm", .key = "label"},
    {"Against", .key = "baseline_label"},
    {"Tasks", .key = "tasks", number_count},
    {"Won", .key = "wins", number_count},
    {"Lost", .key = "losses", number_count},
    {"Points", .key = "difference", number_points},
    {"95% interval", .key = "interval", number_points},
    {"p", .key = "p_value", number_p},
    {"Holm's p", .key = "p_holm", number_p},
    {0},
};

static const Column SCORE_COLUMNS[] = {
    {"Score", .key = "name"},
    {"Arm", .key = "label"},
    {"Mean", "own", "mean", number_score, false},
    {"95% interval", "own", "interval", number_score, false},
    {"Difference", "change", "difference", number_change, true},
    {"95% interval", "change", "interval", number_change, true},
    {"Holm's p", "change", "p_holm", number_p, true},
    {0},
};

static const Column USE_COLUMNS[] = {
    {"Arm", .key = "label"},
    {"Time/trial", "seconds", "per_trial", number_seconds, false},
    {"Time/success", "seconds", "per_success", number_seconds, true},
    {"Tokens/trial", "tokens", "per_trial", number_count, true},
    {"Tokens/success", "tokens", "per_success", number_count, true},
    {"Cost/trial", "cost", "per_trial", number_dollars, true},
    {"Cost/success", "cost", "per_success", number_dollars, true},
    {"Total cost", "cost", "total", number_dollars, true},
    {0},
};

static void add_warnings(cJSON *section, const cJSON *summary) {
    JSON_EACH (warning, json_get(summary, "warnings"))
        section_add_line(section, "Note: %s", warning->valuestring);
}

static void add_verdict(cJSON *section, const cJSON *holder, const char *key) {
    const char *evidence = json_text(holder, "evidence", NULL);
    section_add_line(section, "%s%s%s", json_text(holder, key, ""), evidence ? " " : "",
                     evidence ? evidence : "");
}

static bool is_graded(const cJSON *summary) {
    JSON_EACH (arm, json_get(summary, "arms"))
        if (json_number(arm, "tasks", 0))
            return true;
    return false;
}

static void add_arms(cJSON *document, const cJSON *summary) {
    cJSON *section = section_add(document, "arms", "Pass rates");
    const char *unit = json_text(summary, "unit", "");
    section_set_table(section, ARM_COLUMNS, json_get(summary, "arms"));
    if (!is_graded(summary))
        return;
    if (same_text(unit, "trial"))
        section_add_line(section, "There is one task, so intervals speak only of that task.");
    else
        section_add_line(section, "A task's repeats are averaged first, so each task counts once.");
    if (same_text(unit, "cluster"))
        section_add_line(section, "Intervals and tests take tasks with the same %s as one cluster.",
                         json_text(summary, "cluster", ""));
}

static void add_comparisons(cJSON *document, const cJSON *summary) {
    const cJSON *comparisons = json_get(summary, "comparisons");
    if (!json_first(comparisons) || !is_graded(summary))
        return;
    cJSON *section = section_add(document, "comparisons", "Differences in pass rate");
    section_set_table(section, COMPARISON_COLUMNS, comparisons);
    JSON_EACH (comparison, comparisons)
        section_add_line(section, "%s", json_text(comparison, "verdict", ""));
}

/* `name` is NULL for the main score. */
static const cJSON *find_score(const cJSON *holder, const char *name) {
    return name ? json_get(json_get(holder, "scores"), name) : json_get(holder, "score");
}

static void add_score_rows(cJSON *rows, const cJSON *summary, const char *name) {
    const cJSON *comparison = json_first(json_get(summary, "comparisons"));
    double number = 0;
    JSON_EACH (arm, json_get(summary, "arms")) {
        const cJSON *score = find_score(arm, name);
        AUTO_FREE char *title =
            format_text("%s%s", name ? name : "score",
                        cJSON_IsTrue(json_get(score, "judged")) ? " (model-judged)" : "");
        cJSON *row = json_append_object(rows);
        json_set_text(row, "name", title);
        json_set_text(row, "label", json_text(arm, "label", ""));
        json_set(row, "own", cJSON_Duplicate(score, true));
        if (json_number(comparison, "arm", -1) == number++ && comparison) {
            json_set(row, "change", cJSON_Duplicate(find_score(comparison, name), true));
            comparison = comparison->next;
        }
    }
}

static void add_scores(cJSON *document, const cJSON *summary) {
    const cJSON *arms = json_get(summary, "arms");
    AUTO_JSON *rows = cJSON_CreateArray();
    bool differs = false;
    JSON_EACH (arm, arms)
        differs |=
            json_number(find_score(arm, NULL), "mean", 0) != json_number(arm, "pass_rate", 0);
    if (differs)
        add_score_rows(rows, summary, NULL);
    JSON_EACH (score, json_get(json_first(arms), "scores"))
        add_score_rows(rows, summary, score->string);
    if (rows->child)
        section_set_table(section_add(document, "scores", "Scores"), SCORE_COLUMNS, rows);
}

static void add_chances(cJSON *document, const cJSON *summary) {
    static const Column columns[] = {
        {"Arm", .key = "label"},
        {"k", .key = "k", number_count},
        {"Tasks", .key = "tasks_at_k", number_count},
        {"pass@k", .key = "pass_at_k", number_percent},
        {"pass^k", .key = "pass_all_k", number_percent},
        {0},
    };
    AUTO_JSON *rows = cJSON_CreateArray();
    JSON_EACH (arm, json_get(summary, "arms")) {
        int k = cJSON_GetArraySize(json_get(arm, "pass_at_k"));
        if (k < 2)
            continue;
        cJSON *row = json_append_object(rows);
        json_set_text(row, "label", json_text(arm, "label", ""));
        json_set_number(row, "k", k);
        for (const Column *column = columns + 2; column->title; column++)
            json_set_number(row, column->key,
                            cJSON_GetArrayItem(json_get(arm, column->key), k - 1)->valuedouble);
    }
    if (!rows->child)
        return;
    cJSON *section = section_add(document, "repeats", "Repeats");
    section_set_table(section, columns, rows);
    section_add_line(section,
                     "pass@k is the chance that any of k trials passes; pass^k, that all do.");
}

static void add_friction(cJSON *document, const cJSON *summary) {
    static const Column columns[] = {
        {"Friction", .key = "text"},
        {"Trials", .key = "trials", number_count},
        {"Passed", .key = "passed", number_count},
        {"Failed", .key = "failed", number_count},
        {"Such as", .key = "links", .optional = true},
        {0},
    };
    bool one_run = !json_get(summary, "differences");
    AUTO_JSON *rows = cJSON_Duplicate(json_get(summary, "friction"), true);
    while (cJSON_GetArraySize(rows) > FRICTION_ROWS)
        cJSON_DeleteItemFromArray(rows, FRICTION_ROWS);
    for (cJSON *row = rows->child; row && one_run; row = row->next) {
        AUTO_BUFFER links = {0};
        const cJSON *example = json_first(json_get(row, "examples"));
        for (int i = 0; example && i < FRICTION_LINKS; i++, example = example->next) {
            double step = json_number(example, "step", 0);
            buffer_printf(&links, "%s%s", i ? ", " : "", json_text(example, "id", ""));
            if (step)
                buffer_printf(&links, " step %.0f", step);
        }
        json_set_text(row, "links", buffer_text(&links));
    }
    if (!rows->child)
        return;
    cJSON *section = section_add(document, "friction", "Friction");
    double more = json_number(summary, "friction_groups", 0) - FRICTION_ROWS;
    section_set_table(section, columns, rows);
    if (more > 0)
        section_add_line(section, "And %s.", number_counted(more, "rarer kind").text);
}

cJSON *document_make(const cJSON *summary) {
    const cJSON *run = json_first(json_get(summary, "runs"));
    bool two_runs = json_get(summary, "differences");
    cJSON *document = cJSON_CreateArray();
    if (two_runs)
        section_add_differences(document, summary);
    cJSON *finding =
        section_add(document, "finding", two_runs ? "Finding" : json_text(run, "name", "Finding"));
    add_verdict(finding, summary, "finding");
    add_warnings(finding, summary);
    add_arms(document, summary);
    add_comparisons(document, summary);
    add_scores(document, summary);
    add_chances(document, summary);
    section_set_table(section_add(document, "use", "Time, tokens and cost"), USE_COLUMNS,
                      json_get(summary, "arms"));
    add_friction(document, summary);
    if (!two_runs)
        section_add_settings(document, run);
    return document;
}

cJSON *document_make_brief(const cJSON *summary) {
    cJSON *document = cJSON_CreateArray(), *section = section_add(document, "arms", NULL);
    section_set_table(section, ARM_COLUMNS, json_get(summary, "arms"));
    JSON_EACH (comparison, is_graded(summary) ? json_get(summary, "comparisons") : NULL)
        add_verdict(section, comparison, "verdict");
    add_warnings(section, summary);
    return document;
}
