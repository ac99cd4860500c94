/* Result rows as CSV in which a spreadsheet finds no formula and a terminal no control. Any row may
 * add a column, so the rows wait in memory for their header. */
#pragma once

#include "util/json.h"
#include "util/names.h"

#define CSV_COLUMNS_MAX 1000

typedef struct {
    size_t end, columns;
} CsvRow;

typedef struct {
    Names columns;
    Buffer body;
    CsvRow *rows;
    size_t row_count;
} CsvTable;

CsvTable csv_table_start(void);
bool csv_table_add(CsvTable *table, const cJSON *row, Error *error);
void csv_table_print(const CsvTable *table, FILE *out);
void csv_table_free(CsvTable *table);
