/* The Slurm job that this program runs in, if any. */
#include "site/site.h"

#include "site/load.h"
#include "util/files.h"
#include "util/parallel.h"

#include <sched.h>

static uint64_t count_in(const char *text, uint64_t unit) {
    uint64_t count;
    return text && parse_count(text, &count) && count && count < UNLIMITED / unit ? count * unit
                                                                                  : UNLIMITED;
}

/* On cgroup v2, all jobs lie in the scope of slurmstepd, and since Slurm 26.05 their names need not
 * start with "job_". */
static bool names_a_job(const char *cgroups) {
    return strstr(cgroups, "slurmstepd.scope/") ||
           (strstr(cgroups, "slurm") && strstr(cgroups, "/job_"));
}

/* Takes the lower of what Slurm's variables and the cgroups say. Either may be missing: not every
 * site confines jobs with cgroups, and a job may have cleared its environment. */
Amounts job_allocation(void) {
    Amounts job = no_caps;
    AUTO_BUFFER own = {};
    file_read("/proc/self/cgroup", MIB, &own, IGNORED);
    if (!getenv("SLURMD_NODENAME") && !names_a_job(buffer_text(&own)))
        return job;
    uint64_t cpus = count_in(getenv("SLURM_CPUS_ON_NODE"), 1);
    uint64_t memory = count_in(getenv("SLURM_MEM_PER_NODE"), MIB);
    if (memory == UNLIMITED && cpus <= CPU_SETSIZE)
        memory = count_in(getenv("SLURM_MEM_PER_CPU"), cpus * MIB);
    memory = smaller(memory, cgroup_memory_limit());
    job.of[CPUS] = smaller(cpus, cpu_count());
    if (memory < AMOUNT_MAX)
        job.of[MEMORY] = memory - smaller(JOB_RESERVE, memory / 2);
    return job;
}
