#include "site/target.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>

bool target_check_place(const char *on, Error *error) {
    if (same_text(on, "local") || same_text(on, "slurm"))
        return true;
    const char *host = starts_with(on, "ssh://") ? on + strlen("ssh://") : "";
    size_t length = strcspn(host, "/");
    bool ok = length && *host != '-';
    for (size_t i = 0; i < length; i++)
        ok &= (isalnum((unsigned char)host[i]) || strchr("._-@:[]", host[i])) &&
              !(host[i] == '@' && host[i + 1] == '-');
    return ok || fail(error, "\"%s\" is not local, slurm or ssh://[USER@]HOST[:PORT]", on);
}

bool target_check_option(const char *option, Error *error) {
    if (!starts_with(option, "--") || !isalpha((unsigned char)option[2]))
        return fail(error, "\"%s\" must be a long option of sbatch, such as --qos=low", option);
    size_t length = strcspn(option, "=");
    /* sbatch takes any start of an option's name. */
    for (const char *const *own =
             ARGV("--array", "--chdir", "--clusters", "--error", "--export", "--export-file",
                  "--get-user-env", "--job-name", "--output", "--test-only", "--wait", "--wrap");
         *own; own++)
        if (strncmp(*own, option, length) == 0)
            return fail(error, "sbatch's %s can't be passed through", *own);
    return true;
}

/* "eu-central, rack 4" is also "eu-central" and "rack 4". */
static bool location_matches(const char *pattern, const char *location) {
    bool found = *location && (same_text(pattern, location) || !fnmatch(pattern, location, 0));
    for (size_t length; *(location += strspn(location, ", ")); location += length) {
        length = strcspn(location, ",");
        AUTO_FREE char *part = format_text("%.*s", (int)length, location);
        found |= fnmatch(pattern, part, 0) == 0;
    }
    return found;
}

bool location_check(const cJSON *required, const char *location, const char *machine,
                    Error *error) {
    JSON_EACH (any, required) {
        AUTO_BUFFER wanted = {};
        bool met = false;
        JSON_EACH (pattern, any) {
            const char *text = json_as_text(pattern);
            met |= location_matches(text, location);
            buffer_printf(&wanted, "%s\"%s\"", wanted.length ? " or " : "", text);
        }
        if (!met && !*location)
            return fail(error,
                        "the experiment requires the location %s, and the policy of %s states none",
                        buffer_text(&wanted), machine);
        if (!met)
            return fail(error, "the experiment requires the location %s, and %s is in \"%s\"",
                        buffer_text(&wanted), machine, location);
    }
    return true;
}

const char *node_name(void) {
    static char name[HOST_NAME_MAX + 1];
    const char *slurm = getenv("SLURMD_NODENAME");
    if (!*name)
        gethostname(name, sizeof name - 1);
    return slurm && *slurm ? slurm : name;
}
