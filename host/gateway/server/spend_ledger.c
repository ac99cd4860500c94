#include "gateway/server/spend_ledger.h"

#include "gateway/spending.h"
#include "units.h"

#include <sodium.h>

/* Listing the others' entries takes at most this share of the time, but is done every so often. */
#define READING_SHARE 20
#define READING_PAUSE_MAX (5 * SECOND)

static struct {
    char who[17], *entry;
    Spent own, others;
    Strings entries;
    uint64_t next_reading;
} account;

static const char *own_name(void) {
    unsigned char bytes[sizeof account.who / 2];
    if (!*account.who) {
        randombytes_buf(bytes, sizeof bytes);
        sodium_bin2hex(account.who, sizeof account.who, bytes, sizeof bytes);
    }
    return account.who;
}

bool account_total(const Link *link, Meter *total, Error *error) {
    const char *folder = json_text(link->config, "run", NULL);
    uint64_t began = clock_now();
    if (folder && json_get(link->config, "run_budget") && began >= account.next_reading) {
        if (!spending_read(folder, &account.entries, error))
            return false;
        account.others = spending_sum(&account.entries, own_name());
        /* The clock may tick once within the quickest of readings. */
        uint64_t took = clock_now() - began;
        account.next_reading =
            began + smaller((took ? took - 1 : 0) * READING_SHARE, READING_PAUSE_MAX);
    }
    *total = (Meter){.calls = account.own.calls + account.others.calls,
                     .tokens.input = account.own.tokens + account.others.tokens,
                     .cost = account.own.cost + account.others.cost};
    return true;
}

bool account_add(const Link *link, const Meter *more, Error *error) {
    const char *folder = json_text(link->config, "run", NULL);
    if (!folder)
        return true;
    account.own.calls += more->calls;
    account.own.tokens += more->tokens.input + more->tokens.output;
    account.own.cost += more->cost;
    char *entry = spending_entry(own_name(), &account.own);
    AUTO_FREE char *earlier = account.entry;
    account.entry = entry;
    return spending_write(folder, earlier, entry, error);
}
