/* The site's policy as it applies to the caller. The helper enforces it; the host reads it too, to
 * give defaults and to refuse early in plain words. */
#pragma once

#include "policy.h"
#include "util/error.h"
#include "util/text.h"

#define HELPER_PATH PROGRAM_DIR "/trialbox-helper"

typedef struct {
    const Policy *policy;
    const Rule *rule;
    size_t rule_number; /* from 1 */
    Amounts job;        /* what the batch job that we run in leaves for trials */
} Site;

/* Below these limits, init itself would not fit. */
extern const Amounts site_floors;

/* Fails if no rule applies to the user. */
bool site_for(const Policy *policy, const Identity *user, Site *site, Error *error);
/* Reads the policy once. The result lasts as long as the program. */
const Site *site_load(Error *error);
/* In a Slurm job, or at a site whose policy names batch jobs of its own. */
bool site_is_in_job(void);

/* Writes a refusal to syslog. The helper logs its own, but never sees what the host refuses first.
 * `asked` is "" or such as "root=1 ". Neither it nor `why` may hold text that a user wrote. */
void site_log_refusal(const Policy *policy, const char *asked, const char *why);

/* Gives each limit that is 0 its default, or the cap if that is lower. */
void site_fill_limits(const Site *site, Amounts *limits);
bool site_check_limit(const Site *site, Resource resource, uint64_t amount, Error *error);
bool site_check_root(const Site *site, Error *error);
/* `name` is NAME or NAME/SUBFOLDER. Returns its host path, which the caller frees, or nullptr. */
char *site_shared_path(const Site *site, const char *name, Error *error);
/* The most of a resource that one trial may have, and that all of the caller's trials may have
 * together. Both heed the policy and the batch job. */
uint64_t site_trial_cap(const Site *site, Resource resource);
uint64_t site_total_cap(const Site *site, Resource resource);

/* Reads a limit as users write it. */
bool amount_parse(Resource resource, const char *text, uint64_t *amount, Error *error);
Phrase amount_format(Resource resource, uint64_t amount);

/* Of a Slurm job's memory, this much is left to the host, its keepers and the gateway. */
#define JOB_RESERVE (64 * MIB)

/* The job's memory and CPUs for trials. The rest, and everything outside a job, is UNLIMITED. */
Amounts job_allocation(void);
