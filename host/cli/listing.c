#include "cli/listing.h"

#include "units.h"
#include "util/process.h"
#include "util/text.h"

#include <assert.h>

#define COLUMNS_MAX 16
#define CELL_WIDTH_MAX 60

static char *cell_text(const cJSON *row, const ListingColumn *column) {
    const cJSON *value = json_get(row, column->key);
    if (!cJSON_IsNumber(value))
        return copy_text(json_text(row, column->key, "-"));
    uint64_t number = (uint64_t)value->valuedouble;
    if (column->show == SHOW_SIZE)
        return copy_text(format_size(number).text);
    if (column->show == SHOW_SECONDS)
        return copy_text(format_duration(number * SECOND).text);
    return format_text("%.0f", value->valuedouble);
}

static void add_table(Buffer *out, const ListingColumn *columns, const cJSON *rows) {
    AUTO_STRINGS cells = {0};
    size_t count = 0, widths[COLUMNS_MAX] = {0};
    for (; columns[count].key; count++)
        strings_add(&cells, columns[count].title);
    assert(count && count <= COLUMNS_MAX);
    JSON_EACH (row, rows)
        for (size_t i = 0; i < count; i++)
            strings_take(&cells, cell_text(row, &columns[i]));
    for (size_t i = 0; i < cells.count; i++) {
        size_t width = smaller(text_width(cells.items[i]), CELL_WIDTH_MAX);
        widths[i % count] = width > widths[i % count] ? width : widths[i % count];
    }
    for (size_t i = 0; i < cells.count; i++) {
        bool last = i % count == count - 1;
        size_t width = text_escape_line(out, cells.items[i], widths[i % count]);
        buffer_printf(out, "%*s", last ? 0 : (int)(widths[i % count] - width + 2),
                      last ? "\n" : "");
    }
}

bool listing_print(const Arguments *arguments, const ListingColumn *columns, const cJSON *rows,
                   Error *error) {
    AUTO_BUFFER out = {0};
    int as_json = 0;
    if (!option_choice(arguments, "format", ARGV("text", "jsonl"), &as_json, error))
        return false;
    if (!as_json)
        add_table(&out, columns, rows);
    JSON_EACH (row, as_json ? rows : NULL) {
        json_print(&out, row);
        buffer_add_char(&out, '\n');
    }
    fputs(buffer_text(&out), stdout);
    return true;
}
