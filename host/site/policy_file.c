#include "site/policy_file.h"

#include "base/files.h"

bool policy_read_file(const char *path, Policy *policy, Error *error) {
    AUTO_BUFFER text = {0};
    JsonFault fault;
    policy->document = NULL;
    if (!file_read(path, POLICY_SIZE_MAX, &text, error))
        return fail_within(error, "can't read the policy");
    if (policy_parse(buffer_text(&text), text.length, policy, &fault))
        return true;
    if (fault.node && fault.node->string)
        return fail(error, "%s: %s: %s", path, fault.node->string, fault.why);
    return fail(error, "%s: %s", path, fault.why);
}
