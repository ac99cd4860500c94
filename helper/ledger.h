/* A record of the ledger of reservations. `trialbox-helper list` sends the host these bytes. */
#pragma once

#include "policy.h"

typedef enum { SCOPE_TOTAL, SCOPE_POOL, SCOPE_SITE, SCOPE_COUNT } Scope;
typedef enum { SLOT_FREE, SLOT_TAKEN, SLOT_WAITING } SlotState;

/* It has no padding, in which bytes of the helper's stack could leave. */
typedef struct {
    SlotState state;
    uid_t uid;
    uint32_t rule;
    Scope waits_for;
    uint64_t since, asked; /* when the user first and last asked, on CLOCK_BOOTTIME */
    uint64_t held;         /* how many trials a waiting user had then */
    Amounts amounts;
    pid_t host, keeper; /* from `keeper` on, all is 0 until the slot is granted */
    uid_t keeper_id, first_id;
} Record;
