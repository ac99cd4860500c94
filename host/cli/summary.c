#include "cli/summary.h"

#include "gateway/spending.h"
#include "results/output/output.h"
#include "util/text.h"

bool summary_print(const char *folder, const char *unfinished, Error *error) {
    AUTO_DATASET dataset = {};
    AUTO_STRINGS entries = {};
    if (!dataset_open(&dataset, folder, nullptr, error) || !dataset_load(&dataset, error) ||
        !spending_read(folder, &entries, error))
        return false;
    Spent sum = spending_sum(&entries, nullptr);
    AUTO_JSON *spent = cJSON_CreateObject();
    json_set_number(spent, "calls", sum.calls);
    json_set_number(spent, "tokens", sum.tokens);
    json_set_number(spent, "cost", sum.cost);
    if (!output_print(&dataset, &(OutputRequest){.built_in = "brief", .input = spent}, error))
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
