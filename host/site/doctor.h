/* What `trialbox doctor` looks at. No probe needs privilege or changes the machine. */
#pragma once

#include "site/policy_file.h"

typedef struct {
    const Policy *policy; /* NULL if it can't be read */
    Buffer lines;         /* what the present probe has found */
    bool has_error, has_warning;
} Checkup;

/* A fault keeps trials from starting; a doubt does not. `mend` says what to do about it. */
PRINTF(3) void checkup_error(Checkup *checkup, const char *fix, const char *format, ...);
PRINTF(3) void checkup_warning(Checkup *checkup, const char *fix, const char *format, ...);
/* As the helper demands: the path and all above it are root's, writable by no one else, and no
 * link. Returns whether that holds. */
bool checkup_root_owned(Checkup *checkup, const char *path);

/* doctor_kernel.c */
void probe_kernel(Checkup *checkup);
void probe_namespaces(Checkup *checkup);
void probe_cgroups(Checkup *checkup);
void probe_loop_devices(Checkup *checkup);

/* doctor_install.c */
void probe_helper(Checkup *checkup);
void probe_policy(Checkup *checkup);
void probe_store(Checkup *checkup);
void probe_syslog(Checkup *checkup);
/* Starts a trial with each kind of scratch. */
void probe_trial(Checkup *checkup);
