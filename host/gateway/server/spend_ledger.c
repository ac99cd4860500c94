/* This gateway's part in the run's spending (gateway/spending.h). A connection whose configuration
 * names no `run` folder is counted only here, and only against a budget. So a replay spends
 * nothing.
 */
#include "gateway/server/call.h"
#include "gateway/spending.h"
#include "units.h"
#include "util/files.h"

/* Other gateways' entries are read again after 20 times as long as the last reading took, or after
 * five seconds if that is sooner. So a slow file system does not slow every call. */
#define READING_TIME_DIVISOR 20
#define READING_PAUSE_MAX (5 * SECOND)

static struct {
    char id[17], *entry;
    char *named, *dir; /* the run's folder as a configuration named it, and our own way to it */
    Spent own, others;
    Strings entries;
    uint64_t next_reading;
} ledger;

static const char *own_id(void) {
    if (!*ledger.id)
        snprintf(ledger.id, sizeof ledger.id, "%08x%08x", arc4random(), arc4random());
    return ledger.id;
}

/* The path that the host gives may end with the host (results/writer.h), and a call that is then
 * under way still counts. So the gateway keeps the folder open itself. */
static const char *run_dir(const Connection *connection) {
    const char *named = json_text(connection->config, "run", nullptr);
    int fd = named && !ledger.named ? open(named, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        ledger.named = copy_text(named);
        ledger.dir = format_text("/proc/self/fd/%d", fd);
    }
    return named && ledger.named && same_text(named, ledger.named) ? ledger.dir : named;
}

bool ledger_total(const Connection *connection, Meter *total, Error *error) {
    const char *dir = run_dir(connection);
    uint64_t began = clock_now();
    if (dir && json_get(connection->config, "run_budget") && began >= ledger.next_reading) {
        if (!spending_read(dir, &ledger.entries, error))
            return false;
        ledger.others = spending_sum(&ledger.entries, own_id());
        /* One tick of the clock may fall within even an instant reading, so it is not counted. */
        uint64_t took = clock_now() - began;
        ledger.next_reading =
            began + smaller((took ? took - 1 : 0) * READING_TIME_DIVISOR, READING_PAUSE_MAX);
    }
    *total = (Meter){.calls = ledger.own.calls + ledger.others.calls,
                     .tokens.input = ledger.own.tokens + ledger.others.tokens,
                     .cost = ledger.own.cost + ledger.others.cost};
    return true;
}

bool ledger_add(const Connection *connection, const Meter *more, Error *error) {
    const char *dir = run_dir(connection);
    if (!dir && !json_get(connection->config, "run_budget"))
        return true;
    ledger.own.calls += more->calls;
    ledger.own.tokens += more->tokens.input + more->tokens.output;
    ledger.own.cost += more->cost;
    if (!dir)
        return true;
    char *entry = spending_entry(own_id(), &ledger.own);
    AUTO_FREE char *earlier = ledger.entry;
    ledger.entry = entry;
    return spending_write(dir, earlier, entry, error);
}
