#include "cli/summary.h"

#include "base/text.h"
#include "report/report.h"

bool summary_print(const char *folder, const char *unfinished, Error *error) {
    putchar('\n');
    if (!report_print_arms(folder, stdout, error))
        return false;
    text_print(stdout, "\n%s: trialbox %s %s\n", unfinished ? "unfinished" : "results",
               unfinished ? unfinished : "report", folder);
    return true;
}

bool summary_check_rate(const Arguments *arguments, const char *folder, Error *error) {
    const char *text = option_text(arguments, "fail-under", NULL);
    double rate;
    return !text || (report_parse_rate(text, &rate, error) &&
                     (!folder || report_check_rate(folder, rate, error)));
}
