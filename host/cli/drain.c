/* `trialbox drain`: holding new trials back for maintenance. */
#include "cli/command.h"
#include "site/trials.h"
#include "util/fiber.h"
#include "util/files.h"

#define WAIT_PAUSE 200

static bool set_switch(const char *position, Error *error) {
    static const char note[] = "While this file exists, new trials wait: trialbox drain off\n";
    if (!same_text(position, "on") && !same_text(position, "off"))
        return fail(error, "\"%s\" is neither on nor off", position);
    if (getuid() != 0)
        return fail(error, "only root may drain the site or open it again");
    if (same_text(position, "on"))
        return file_replace(DRAIN_PATH, note, strlen(note), error);
    return unlink(DRAIN_PATH) == 0 || errno == ENOENT || fail_errno(error, DRAIN_PATH);
}

static bool count_trials(size_t *count, Error *error) {
    AUTO_RECORDS records = {};
    if (!records_read(&records, error))
        return false;
    *count = 0;
    for (size_t i = 0; i < records.count; i++)
        *count += records.items[i].state == SLOT_TAKEN;
    return true;
}

static bool wait_for_trials(Error *error) {
    for (size_t count; count_trials(&count, error); fiber_wait(clock_now() + WAIT_PAUSE)) {
        if (!site_is_drained())
            return fail(error, "the site was opened again meanwhile");
        if (!count)
            return true;
    }
    return false;
}

static bool drain(const Arguments *arguments, Error *error) {
    const char *position = arguments->operands.count ? arguments->operands.items[0] : nullptr;
    bool wait = option_given(arguments, "wait");
    if (wait && !(position && same_text(position, "on")))
        return fail(error, "--wait goes with \"on\"");
    if ((position && !set_switch(position, error)) || (wait && !wait_for_trials(error)))
        return false;
    puts(wait                ? "drained: no trial is left, and new ones wait"
         : site_is_drained() ? "drained: live trials go on, and new ones wait"
                             : "open: new trials start");
    return true;
}

COMMAND(command) = {
    .name = "drain",
    .operands = "[on|off]",
    .summary = "Hold new trials back for maintenance, or show whether they are",
    .details = "Only root may switch it. It stays as it is across a reboot.",
    .group = GROUP_SITE,
    .options = (const Option[]){{"wait", nullptr, "return only when no trial is left", 0}, {}},
    .act = drain,
};
