#include "results/report/section.h"

cJSON *json_append_object(cJSON *list) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(list, object);
    return object;
}

cJSON *section_add(cJSON *document, const char *id, const char *title) {
    cJSON *section = json_append_object(document);
    json_set_text(section, "id", id);
    json_set_text(section, "title", title);
    json_set(section, "lines", cJSON_CreateArray());
    json_set(section, "rows", cJSON_CreateArray());
    return section;
}

void section_add_line(cJSON *section, const char *format, ...) {
    AUTO_FREE char *line = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0)
        abort();
    va_end(arguments);
    cJSON_AddItemToArray(json_get(section, "lines"), cJSON_CreateString(line));
}

static const cJSON *holder_of(const Column *column, const cJSON *object) {
    return column->parent ? json_get(object, column->parent) : object;
}

static bool is_shown(const Column *column, const cJSON *objects) {
    JSON_EACH (object, column->optional ? objects : NULL) {
        const cJSON *value = json_get(holder_of(column, object), column->key);
        if (value && (value->valuedouble || value->valuestring || value->child))
            return true;
    }
    return !column->optional;
}

static cJSON *make_cell(const Column *column, const cJSON *object) {
    const cJSON *holder = holder_of(column, object);
    if (!column->format)
        return cJSON_CreateString(json_text(holder, column->key, "-"));
    if (same_text(column->key, "interval"))
        return cJSON_CreateString(number_interval(column->format, holder).text);
    return cJSON_CreateString(number_member(column->format, holder, column->key).text);
}

void section_set_table(cJSON *section, const Column *columns, const cJSON *objects) {
    cJSON *rows = json_get(section, "rows");
    AUTO_BUFFER align = {0};
    for (int count = cJSON_GetArraySize(objects); count >= 0; count--)
        cJSON_AddItemToArray(rows, cJSON_CreateArray());
    for (const Column *column = columns; column->title; column++) {
        if (!is_shown(column, objects))
            continue;
        cJSON *row = rows->child;
        buffer_add_char(&align, column->format ? 'r' : 'l');
        cJSON_AddItemToArray(row, cJSON_CreateString(column->title));
        JSON_EACH (object, objects) {
            row = row->next;
            cJSON_AddItemToArray(row, make_cell(column, object));
        }
    }
    json_set_text(section, "align", buffer_text(&align));
}
