#include "site/store_size.h"

#include "site/site.h"

#include <fts.h>
#include <sys/stat.h>

uint64_t store_size_of(const char *path) {
    uint64_t size = 0;
    FTS *walk = fts_open((char *[]){(char *)path, nullptr}, FTS_PHYSICAL | FTS_NOCHDIR, nullptr);
    if (!walk)
        return 0;
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        const struct stat *status = entry->fts_statp;
        if (entry->fts_info == FTS_D || entry->fts_info == FTS_SL)
            size += (uint64_t)status->st_blocks * S_BLKSIZE;
        else if (entry->fts_info == FTS_F && status->st_nlink)
            size += (uint64_t)status->st_blocks * S_BLKSIZE / status->st_nlink;
    }
    fts_close(walk);
    return size;
}

bool store_size_check(const char *path, Error *error) {
    const Site *site = site_load(error);
    if (!site)
        return false;
    uint64_t cap = site->rule->store_size, size = cap == UNLIMITED ? 0 : store_size_of(path);
    return size <= cap ||
           fail(error,
                "your store would take %s, which is over this site's cap of %s (store_size for "
                "rule %zu of the policy); to make room in %s, use `trialbox gc` and `trialbox rm`",
                format_size(size).text, format_size(cap).text, site->rule_number, path);
}
