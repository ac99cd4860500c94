/* How keys and secrets get to a worker: as variables of its own process, and in no other form that
 * can be read.
 *
 * Over ssh they travel within the connection. For Slurm they lie in the run's work/keys, encrypted
 * under a one-time key that only the jobs' environment has. So neither the folder, nor a backup of
 * it, nor Slurm's records give a key away. */
#pragma once

#include "util/json.h"

#define JOB_KEY_VARIABLE "TRIALBOX_SEAL"

/* An object of the variables and files that the job spec names. nullptr if one is missing. */
cJSON *keys_collect(const cJSON *job_spec, Error *error);
/* Adds them to our environment. Those that it has stay as they are, unless `replace`. */
void keys_set_environment(const cJSON *variables, bool replace);

/* Writes work/keys, with those and the rest of our environment. Sets JOB_KEY_VARIABLE. */
bool keys_encrypt(const char *run_folder, const cJSON *job_spec, Error *error);
/* Decrypts work/keys into our environment, and unsets JOB_KEY_VARIABLE. */
bool keys_decrypt(const char *run_folder, Error *error);
void keys_remove(const char *run_folder);
