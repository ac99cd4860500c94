/* The sections that list pins and limits. */
#include "results/report/section.h"

#include <math.h>

#define DIGEST_SHOWN 16
#define INPUTS_SHOWN 40

static bool is_digest(const char *text) {
    return strlen(text) >= 40 && !text[strspn(text, "0123456789abcdef")];
}

static void set_setting(cJSON *row, const char *key, const char *name, const cJSON *value) {
    AUTO_BUFFER text = {0};
    double amount = cJSON_IsNumber(value) ? value->valuedouble : NAN;
    if (amount >= 0 && amount < 1e18 && (strstr(name, "memory") || strstr(name, "disk")))
        buffer_add_text(&text, format_size((uint64_t)amount).text);
    else if (amount >= 0 && strstr(name, "time"))
        buffer_add_text(&text, number_seconds(amount).text);
    else if (cJSON_IsString(value) && is_digest(value->valuestring))
        buffer_add(&text, value->valuestring, DIGEST_SHOWN);
    else if (cJSON_IsString(value) || cJSON_IsTrue(value))
        buffer_add_text(&text, value->valuestring ? value->valuestring : "yes");
    else if (!cJSON_IsNull(value))
        json_print(&text, value);
    json_set_text(row, "name", name);
    json_set_text(row, key, text.data);
}

void section_add_settings(cJSON *document, const cJSON *run) {
    static const Column columns[] = {{"Name", .key = "name"}, {"Value", .key = "value"}, {0}};
    static const char *const groups[][2] = {{"label", ""}, {"limits", "limits."}, {"pins", ""}};
    static const char *const keys[] = {"file", "created", "trialbox"};
    AUTO_JSON *rows = cJSON_CreateArray();
    for (size_t i = 0; i < LENGTH(keys); i++)
        set_setting(json_append_object(rows), "value", keys[i], json_get(run, keys[i]));
    size_t inputs = 0;
    for (size_t i = 0; i < LENGTH(groups); i++) {
        JSON_EACH (value, json_get(run, groups[i][0])) {
            if (value->string && strchr(value->string, ':') && ++inputs > INPUTS_SHOWN)
                continue;
            AUTO_FREE char *name =
                format_text("%s%s", groups[i][1], value->string ? value->string : "");
            bool denied = i == 0 && cJSON_IsString(value);
            AUTO_FREE char *reason = denied ? format_text("no: %s", value->valuestring) : NULL;
            cJSON *row = json_append_object(rows);
            set_setting(row, "value", name, value);
            if (denied)
                json_set_text(row, "value", reason);
        }
    }
    if (inputs > INPUTS_SHOWN) {
        AUTO_FREE char *more = format_text("%zu; see run.json", inputs - INPUTS_SHOWN);
        cJSON *row = json_append_object(rows);
        json_set_text(row, "name", "more pins");
        json_set_text(row, "value", more);
    }
    section_set_table(section_add(document, "pins", "Pins, limits and location"), columns, rows);
}

void section_add_differences(cJSON *document, const cJSON *summary) {
    static const Column columns[] = {
        {"Name", .key = "name"}, {"A", .key = "a"}, {"B", .key = "b"}, {0}};
    cJSON *section = section_add(document, "differences", "What differs between the runs");
    AUTO_JSON *rows = cJSON_CreateArray();
    JSON_EACH (difference, json_get(summary, "differences")) {
        cJSON *row = json_append_object(rows);
        for (const Column *column = columns + 1; column->title; column++)
            set_setting(row, column->key, json_text(difference, "name", ""),
                        json_get(difference, column->key));
    }
    if (rows->child)
        section_set_table(section, columns, rows);
    else
        section_add_line(section, "Nothing: their pins, limits and tasks are the same.");
}
