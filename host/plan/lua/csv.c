#include "plan/lua/csv.h"

#include <csv.h>

#define COLUMNS_MAX 4096
#define TITLE_HINT "if there are lines above the header, pass { skip = N }"

typedef struct {
    Table *table;
    size_t line, row_line, header_line;
    size_t row_start, columns; /* of the row being read */
    size_t filled;             /* the columns up to its last cell that is not blank */
    Error *error;
    bool failed;
} Parser;

static size_t line_length(const char *text) {
    size_t length = strcspn(text, "\r\n");
    return length + (starts_with(text + length, "\r\n") ? 2 : text[length] != '\0');
}

static void add_cell(void *data, size_t length, void *context) {
    Parser *parser = context;
    Buffer *cells = &parser->table->cells;
    size_t start = cells->length;
    buffer_add(cells, data, length);
    parser->columns++;
    if (strspn(cells->data + start, " \t") < length)
        parser->filled = parser->columns;
    buffer_add_char(cells, '\0');
}

static bool take_header(Parser *parser) {
    Strings *names = &parser->table->names;
    const char *cell = parser->table->cells.data;
    parser->header_line = parser->row_line;
    if (parser->filled > COLUMNS_MAX)
        return fail(parser->error, "more than %d columns", COLUMNS_MAX);
    for (size_t i = 0; i < parser->filled; i++, cell += strlen(cell) + 1) {
        char *name = copy_text(cell + strspn(cell, " \t"));
        for (size_t end = strlen(name); end && strchr(" \t", name[end - 1]);)
            name[--end] = '\0';
        bool repeated = strings_contain(names, name);
        strings_take(names, name);
        if (repeated && *name)
            return fail(parser->error, "two columns are named \"%s\"", name);
        /* The first may be the row numbers that pandas and R write. */
        if (!*name && i)
            return fail(parser->error, "column %zu of the header has no name; " TITLE_HINT, i + 1);
    }
    buffer_resize(&parser->table->cells, 0);
    return true;
}

static bool take_row(Parser *parser) {
    Table *table = parser->table;
    size_t count = table->names.count;
    if (parser->filled > count || parser->columns < count)
        return fail(parser->error,
                    "it has %zu cells, but the header on line %zu names %zu; a cell that holds the "
                    "delimiter needs quotes, and " TITLE_HINT,
                    parser->filled > count ? parser->filled : parser->columns, parser->header_line,
                    count);
    size_t end = parser->row_start;
    for (size_t i = 0; i < count; i++)
        end += strlen(table->cells.data + end) + 1;
    buffer_resize(&table->cells, end);
    table->row_count++;
    return true;
}

static void end_row(int, void *context) {
    Parser *parser = context;
    if (!parser->filled)
        buffer_resize(&parser->table->cells, parser->row_start);
    else if (!parser->failed)
        parser->failed = !(parser->header_line ? take_row(parser) : take_header(parser));
    parser->row_start = parser->table->cells.length;
    parser->columns = parser->filled = 0;
}

/* Looks at the first line outside quotes. With several kinds there, it can't be known. */
static bool find_delimiter(const char *text, char *delimiter, bool *padded, Error *error) {
    const char *candidates = *delimiter ? (char[]){*delimiter, '\0'} : ",;\t|";
    bool quoted = false, found = false, may_open = true;
    *padded = true;
    for (text += strspn(text, "\r\n "); *text && (quoted || !strchr("\r\n", *text)); text++) {
        bool toggles = *text == '"' && (quoted || may_open);
        quoted = quoted != toggles;
        may_open = toggles || strchr(candidates, *text) || (may_open && *text == ' ');
        if (quoted || !strchr(candidates, *text))
            continue;
        if (found && *delimiter != *text)
            return fail(error,
                        "its first line holds both '%c' and '%c'; pass { delimiter = \"%c\" }, "
                        "and " TITLE_HINT,
                        *delimiter, *text, *delimiter);
        *delimiter = *text;
        *padded = *padded && text[1] == ' ';
        found = true;
    }
    *padded = *padded && found;
    return true;
}

/* Under a title, a table with semicolons or tabs would pass for one of a single column. */
static bool check_single_column(const Table *table, Error *error) {
    for (const char *candidate = ";\t|"; *candidate && table->row_count > 1; candidate++) {
        size_t holding = 0;
        for (size_t at = 0; at < table->cells.length; at += strlen(table->cells.data + at) + 1)
            holding += strchr(table->cells.data + at, *candidate) != nullptr;
        if (holding * 2 > table->row_count)
            return fail(error,
                        "most lines hold '%c' but the first does not; " TITLE_HINT
                        ", or for one column { delimiter = \",\" }",
                        *candidate);
    }
    return true;
}

static int no_space(unsigned char) {
    return 0;
}

static int only_blank(unsigned char c) {
    return c == ' ';
}

/* A quote is plain text in a cell that begins with something else, as in 37.8"N. One after nothing
 * but spaces may have been meant to open the cell. libcsv is strict about all quotes or none, so it
 * gets one at a time. */
static bool parse_line(Parser *parser, struct csv_parser *csv, const char *text, size_t length) {
    for (size_t piece; length; text += piece, length -= piece) {
        const char *next = memchr(text + 1, '"', length - 1);
        size_t blanks = 0;
        while (!csv->quoted && blanks < csv->entry_pos && csv->entry_buf[blanks] == ' ')
            blanks++;
        bool bare = !csv->quoted && blanks < csv->entry_pos;
        csv_set_opts(csv, CSV_STRICT_FINI | (bare ? 0 : CSV_STRICT));
        piece = next ? (size_t)(next - text) : length;
        if (csv_parse(csv, text, piece, add_cell, end_row, parser) != piece)
            return fail(parser->error, "a cell has text outside its quotes; quote the whole cell, "
                                       "and double the quotes in it");
    }
    return true;
}

static bool parse_lines(Parser *parser, struct csv_parser *csv, const char *text) {
    for (size_t length; !parser->failed && (length = line_length(text)); text += length) {
        parser->line++;
        if (!parser->columns && csv->pstate == 0)
            parser->row_line = parser->line;
        if (!parse_line(parser, csv, text, length))
            return false;
    }
    csv_set_opts(csv, CSV_STRICT | CSV_STRICT_FINI);
    if (!parser->failed && csv_fini(csv, add_cell, end_row, parser) != 0)
        return fail(parser->error, "a quote is never closed");
    return !parser->failed;
}

bool table_parse(const char *text, TableOptions options, Table *table, Error *error) {
    Parser parser = {.table = table, .error = error};
    for (; parser.line < options.skip && *text; parser.line++)
        text += line_length(text);
    /* The line with which Excel is told the delimiter. */
    if (starts_with(text, "sep=") && text[4] && strcspn(text, "\r\n") == 5) {
        options.delimiter = text[4];
        text += line_length(text);
        parser.line++;
    }
    bool padded;
    if (!find_delimiter(text, &options.delimiter, &padded, error))
        return false;
    AUTO(csv_free) struct csv_parser csv;
    csv_init(&csv, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&csv, options.delimiter ? (unsigned char)options.delimiter : ',');
    csv_set_space_func(&csv, padded ? only_blank : no_space);
    csv_set_blk_size(&csv, 1 << 20);
    if (!parse_lines(&parser, &csv, text))
        return fail_within(error, "line %zu", parser.row_line);
    if (!table->names.count)
        return fail(error, "it has no header");
    return options.delimiter || check_single_column(table, error);
}

void table_free(Table *table) {
    strings_free(&table->names);
    buffer_free(&table->cells);
}
