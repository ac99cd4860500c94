/* What the rest of trialbox asks of reports. */
#pragma once

#include "results/report/dataset.h"

/* A short table with a line for each arm, then the verdicts. */
bool report_print_arms(const char *folder, FILE *out, Error *error);

/* For --fail-under: reads "0.8" or "80%". */
bool report_parse_rate(const char *text, double *rate, Error *error);
/* Fails unless the run has finished and each arm's pass rate is at least `rate`. */
bool report_check_rate(const char *folder, double rate, Error *error);
bool report_check_dataset(const Dataset *dataset, double rate, Error *error);

typedef enum { REPORT_TEXT, REPORT_JSON, REPORT_MARKDOWN, REPORT_HTML, REPORT_JUNIT } ReportFormat;

typedef struct {
    ReportFormat format;  /* the last two are for one run only */
    const char *baseline; /* an arm's label, or NULL for the first */
    uint64_t detail_size; /* how much of the trials' files a page may hold */
} ReportOptions;

bool report_print(const Dataset *dataset, const ReportOptions *options, FILE *out, Error *error);
