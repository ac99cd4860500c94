#include "cli/summary.h"

#include "gateway/spending.h"
#include "results/report/report.h"
#include "util/text.h"

#include <math.h>

static bool print_spending(const char *folder, Error *error) {
    AUTO_STRINGS entries = {0};
    if (!spending_read(folder, &entries, error))
        return false;
    Spent spent = spending_sum(&entries, NULL);
    if (!spent.calls)
        return true;
    printf("\nspent in all: %.0f calls, %.0f tokens", spent.calls, spent.tokens);
    if (isfinite(spent.cost))
        printf(", $%.*f", spent.cost < 1 ? 4 : 2, spent.cost);
    putchar('\n');
    return true;
}

bool summary_print(const char *folder, const char *unfinished, Error *error) {
    putchar('\n');
    if (!report_print_arms(folder, stdout, error) || !print_spending(folder, error))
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
