#include "results/report/csv.h"

#include "util/text.h"

/* Each member of these objects has a column. Other objects, and lists, are JSON in one cell. */
static bool is_spread(const cJSON *member) {
    return same_text(member->string, "tokens") || same_text(member->string, "scores");
}

static bool looks_like_formula(const char *text) {
    static const char *const starts[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
    const char *first = text + strspn(text, " \t\n");
    for (size_t i = 0; i < LENGTH(starts); i++)
        if (starts_with(first, starts[i]))
            return true;
    return *text == '\t';
}

static void add_text_cell(Buffer *out, const char *text) {
    bool quoted = strpbrk(text, ",;\"\n\t");
    if (quoted)
        buffer_add_char(out, '"');
    if (looks_like_formula(text))
        buffer_add_char(out, '\'');
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
        text_escape(out, text, (size_t)(quote - text));
        buffer_add_text(out, "\"\"");
    }
    text_escape(out, text, strlen(text));
    if (quoted)
        buffer_add_char(out, '"');
}

static void add_cell(Buffer *out, const cJSON *value) {
    if (!value || cJSON_IsNull(value))
        return;
    if (cJSON_IsString(value)) {
        add_text_cell(out, value->valuestring);
    } else if (value->child) {
        AUTO_BUFFER json = {0};
        json_print(&json, value);
        add_text_cell(out, json.data);
    } else {
        json_print(out, value);
    }
}

CsvTable csv_table_start(void) {
    static const char *const first[] = {"id",        "task",  "agent",  "model",
                                        "treatment", "trial", "status", "score"};
    CsvTable table = {0};
    for (size_t i = 0; i < LENGTH(first); i++)
        names_add(&table.columns, first[i]);
    return table;
}

static bool place_cell(CsvTable *table, const cJSON **cells, const char *name, const cJSON *value,
                       Error *error) {
    size_t column = names_add(&table->columns, name);
    if (column >= CSV_COLUMNS_MAX)
        return fail(error, "the rows need over %d columns; use --format jsonl", CSV_COLUMNS_MAX);
    cells[column] = value;
    return true;
}

bool csv_table_add(CsvTable *table, const cJSON *row, Error *error) {
    const cJSON *cells[CSV_COLUMNS_MAX] = {0};
    JSON_EACH (member, row) {
        bool spread = cJSON_IsObject(member) && is_spread(member);
        if (!spread && !place_cell(table, cells, member->string, member, error))
            return false;
        JSON_EACH (part, spread ? member : NULL) {
            AUTO_FREE char *name = format_text("%s.%s", member->string, part->string);
            if (!place_cell(table, cells, name, part, error))
                return false;
        }
    }
    for (size_t i = 0; i < table->columns.count; i++) {
        if (i)
            buffer_add_char(&table->body, ',');
        add_cell(&table->body, cells[i]);
    }
    *APPEND(table->rows, table->row_count) = (CsvRow){table->body.length, table->columns.count};
    return true;
}

void csv_table_print(const CsvTable *table, FILE *out) {
    AUTO_BUFFER header = {0};
    for (size_t i = 0; i < table->columns.count; i++) {
        add_text_cell(&header, names_text(&table->columns, i));
        buffer_add_char(&header, i + 1 < table->columns.count ? ',' : '\n');
    }
    fputs(buffer_text(&header), out);
    for (size_t i = 0, start = 0; i < table->row_count; start = table->rows[i++].end) {
        fwrite(table->body.data + start, table->rows[i].end - start, 1, out);
        for (size_t column = table->rows[i].columns; column < table->columns.count; column++)
            putc(',', out);
        putc('\n', out);
    }
}

void csv_table_free(CsvTable *table) {
    names_free(&table->columns);
    buffer_free(&table->body);
    free(table->rows);
}
