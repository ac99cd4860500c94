#include "cli/summary.h"

#include "gateway/spending.h"
#include "results/output/output.h"
#include "util/text.h"

#include <math.h>

static bool print_spending(const char *folder, Error *error) {
    AUTO_STRINGS entries = {};
    if (!spending_read(folder, &entries, error))
        return false;
    Spent spent = spending_sum(&entries, nullptr);
    if (!spent.calls)
        return true;
    printf("\nspent in all: %.0f call%s, %.0f tokens", spent.calls, spent.calls == 1 ? "" : "s",
           spent.tokens);
    if (isfinite(spent.cost))
        printf(", $%.*f", spent.cost < 1 ? 4 : 2, spent.cost);
    putchar('\n');
    return true;
}

bool summary_print(const char *folder, const char *unfinished, Error *error) {
    AUTO_DATASET dataset = {};
    putchar('\n');
    if (!dataset_open(&dataset, folder, nullptr, error) || !dataset_load(&dataset, error) ||
        !output_print(&dataset, &(OutputRequest){.built_in = "brief"}, error) ||
        !print_spending(folder, error))
        return false;
    text_print(stdout, "\n%s: trialbox %s %s\n", unfinished ? "unfinished" : "results",
               unfinished ? unfinished : "report", folder);
    return true;
}

bool summary_check_dataset(const Arguments *arguments, Dataset *dataset, Error *error) {
    const char *text = option_text(arguments, "fail-under", nullptr);
    AUTO_JSON *rate = text ? cJSON_CreateString(text) : nullptr;
    OutputRequest request = {.built_in = "fail_under", .input = rate};
    return !rate || output_print(dataset, &request, error);
}

bool summary_check_rate(const Arguments *arguments, const char *folder, Error *error) {
    AUTO_DATASET dataset = {};
    return !option_given(arguments, "fail-under") ||
           ((!folder ||
             (dataset_open(&dataset, folder, nullptr, error) && dataset_load(&dataset, error))) &&
            summary_check_dataset(arguments, &dataset, error));
}
