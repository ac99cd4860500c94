#include "cli/listing.h"

#include "results/output/output.h"
#include "util/process.h"

bool listing_print(const Arguments *arguments, const cJSON *rows, Error *error) {
    int as_json = 0;
    if (!option_choice(arguments, "format", ARGV("text", "jsonl"), &as_json, error))
        return false;
    OutputRequest request = {.built_in = "listing",
                             .command = arguments->command->name,
                             .format = as_json ? "jsonl" : "text",
                             .input = rows};
    return output_print(&(Dataset){}, &request, error);
}
