/* The trials that live on this machine now, from the helper's ledger. The helper shows a user only
 * their own, and root everyone's. A trial's id is its keeper's pid. */
#pragma once

#include "ledger.h"
#include "util/error.h"

/* Sorted by user, then oldest first. A user who waits for room has one record for that, however
 * many of their trials wait. */
typedef struct {
    Record *items;
    size_t count;
} Records;

#define AUTO_RECORDS AUTO(records_free) Records

bool records_read(Records *records, Error *error);
void records_free(Records *records);
