/* A document as text for a terminal, and as Markdown. */
#include "results/report/document.h"
#include "util/text.h"

#include <ctype.h>

#define CELL_COLUMNS_MAX 72

static void print_line(FILE *out, const char *text) {
    AUTO_BUFFER line = {0};
    text_escape_line(&line, text, SIZE_MAX);
    fprintf(out, "%s\n", buffer_text(&line));
}

static void print_text_table(FILE *out, const cJSON *rows, const char *align) {
    AUTO_FREE size_t *widths = allocate(strlen(align) + 1, sizeof(size_t));
    JSON_EACH (row, rows) {
        size_t *width = widths;
        JSON_EACH (cell, row) {
            size_t needed = smaller(text_width(cell->valuestring), CELL_COLUMNS_MAX);
            *width = needed > *width ? needed : *width;
            width++;
        }
    }
    JSON_EACH (row, rows) {
        AUTO_BUFFER line = {0};
        size_t column = 0;
        JSON_EACH (cell, row) {
            AUTO_BUFFER text = {0};
            size_t width = widths[column];
            int gap = (int)(width - text_escape_line(&text, cell->valuestring, width));
            bool right = align[column++] == 'r';
            buffer_printf(&line, "%*s%s%*s", right ? gap : 0, "", buffer_text(&text),
                          cell->next ? (right ? 0 : gap) + 2 : 0, "");
        }
        fprintf(out, "%s\n", buffer_text(&line));
    }
}

void document_print_text(const cJSON *document, FILE *out) {
    JSON_EACH (section, document) {
        const cJSON *rows = json_get(section, "rows"), *lines = json_get(section, "lines");
        if (json_text(section, "title", NULL)) {
            fputs("== ", out);
            print_line(out, json_text(section, "title", ""));
        }
        print_text_table(out, rows, json_text(section, "align", ""));
        fputs(json_first(rows) && json_first(lines) ? "\n" : "", out);
        JSON_EACH (line, lines)
            print_line(out, line->valuestring);
        fputs(section->next ? "\n" : "", out);
    }
}

/* Forges find addresses, mentions, issue numbers and emoji even in escaped text. An invisible word
 * joiner within them keeps them text. */
static bool would_be_linked(const char *start, const char *c) {
    if (c - start >= 2 && strncasecmp(c - 2, "www.", 4) == 0)
        return true;
    return strchr("@#:", *c) && c[1] && c[1] != ' ' && !(*c == ':' && isdigit((unsigned char)c[1]));
}

static void print_markdown(FILE *out, const char *before, const char *text, const char *after) {
    AUTO_BUFFER line = {0};
    text_escape_line(&line, text, SIZE_MAX);
    const char *start = buffer_text(&line) + strspn(buffer_text(&line), " ");
    const char *marker = start + strspn(start, "0123456789"); /* where a list item's would be */
    fputs(before, out);
    for (const char *c = start; *c; c++) {
        bool lists = c == marker && ispunct((unsigned char)*c) && (c[1] == ' ' || c[1] == *c);
        if (strchr("\\`*_[]<>|~&$#", *c) || lists)
            putc('\\', out);
        putc(*c, out);
        if (would_be_linked(start, c))
            fputs("&#8288;", out);
    }
    fputs(after, out);
}

void document_print_markdown(const cJSON *document, FILE *out) {
    JSON_EACH (section, document) {
        const cJSON *rows = json_get(section, "rows");
        print_markdown(out, section == document->child ? "## " : "\n## ",
                       json_text(section, "title", ""), json_first(rows) ? "\n\n" : "\n");
        JSON_EACH (row, rows) {
            JSON_EACH (cell, row)
                print_markdown(out, "| ", cell->valuestring, cell->next ? " " : " |\n");
            for (const char *c = json_text(section, "align", ""); row == rows->child && *c; c++)
                fprintf(out, "|%s%s", *c == 'r' ? "--:" : "---", c[1] ? "" : "|\n");
        }
        JSON_EACH (line, json_get(section, "lines"))
            print_markdown(out, "\n", line->valuestring, "\n");
    }
}
