/* Pausing the builds that other processes of a run make beside its trials, so that a verifier has
 * the CPUs to itself. A pause lets those that are under way finish, and no other begin. */
#pragma once

/* Call it before forking those processes. */
void builds_share_pause(void);

/* False during a pause. Otherwise the build is under way until build_end. */
bool build_begin(void);
void build_end(void);

/* Each pause needs its own builds_resume. */
void builds_pause(void);
void builds_resume(void);
bool builds_are_paused(void);
bool builds_are_under_way(void);
