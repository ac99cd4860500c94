/* The Slurm job that this program runs in, if any. */
#pragma once

#include "policy.h"

/* Of a job's memory, this much is left to the host, its keepers and the gateway. */
#define JOB_RESERVE (64 * MIB)

/* The memory and CPUs that the job has for trials. All else, and all outside a job, is UNLIMITED.
 */
Amounts job_allocation(void);
