/* A client's lines, to the whole of `trialbox serve`. Each answer must be a line of the protocol,
 * and no line may keep the server from answering the next. No plan is ever made, so no sandbox is.
 */
#include "fuzz.h"
#include "run/serve/plans.h"
#include "run/serve/server.h"
#include "util/files.h"

#include <sys/mman.h>

#define LAST_LINE "\n{\"id\":987654321987,\"op\":\"none\"}\n"

/* NOLINTBEGIN: the linker's --wrap asks for this name */
ServedPlan *__wrap_plans_obtain(ClientRequest *request, PlannedTrial *trial, Error *error);

ServedPlan *__wrap_plans_obtain(ClientRequest *, PlannedTrial *, Error *error) {
    while (!fiber_cancelled())
        fiber_wait(NEVER);
    return fail_as(nullptr, error, "cancelled");
}
/* NOLINTEND */

static bool check_answer(const char *line) {
    AUTO_JSON *answer = json_parse(line, strlen(line), IGNORED);
    const cJSON *id = json_get(answer, "id"), *error = json_get(answer, "error");
    REQUIRE(cJSON_IsNumber(id) || cJSON_IsNull(id));
    REQUIRE(
        is_one_of(json_text(error, "code", ""), ARGV("bad_request", "no_sandbox", "cancelled")));
    REQUIRE(*json_text(error, "message", ""));
    return json_count(answer, "id") == 987654321987;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_CLOSE int input = memfd_create("input", 0);
    AUTO_CLOSE int output = memfd_create("output", 0);
    AUTO_BUFFER text = {};
    REQUIRE(write_all(input, data, size) && write_all(input, LAST_LINE, strlen(LAST_LINE)) &&
            lseek(input, 0, SEEK_SET) == 0);
    REQUIRE(serve(input, output, (int[]){-1, -1}));
    REQUIRE(lseek(output, 0, SEEK_SET) == 0 && file_read_descriptor(output, GIB, &text, IGNORED));
    char *rest = text.data;
    bool answered_last = false;
    REQUIRE(starts_with(strsep(&rest, "\n"), "{\"protocol\":1,"));
    while (rest && *rest)
        answered_last |= check_answer(strsep(&rest, "\n"));
    REQUIRE(rest && answered_last);
    return 0;
}
