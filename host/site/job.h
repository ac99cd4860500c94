/* The Slurm job that this program runs in, if any. */
#pragma once

#include "policy.h"

/* Of a job's memory, this much is left to the host, its keepers and the gateway. */
#define JOB_RESERVE (64 * MIB)

/* The job's memory and CPUs for trials. The rest, and everything outside a job, is UNLIMITED. */
Amounts job_allocation(void);
