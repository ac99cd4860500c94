/* A shard's status.json: what its worker is doing, for watchers, and how it ended.
 *
 *   node, admitted   its machine; whether that passed the checks, and so may hold the run's data
 *   lines, waiting   its part of the progress display
 *   drift            how its machine, or what plugins read there, differs from the run's pins
 *   proved, ended    whether it has proved the tasks; whether it is done
 *   error, stop      why its machine can't do the work; why no other should try either
 *
 * One that came over ssh may be hostile. */
#pragma once

#include "run/display.h"

/* nullptr if it has none that can be read. */
cJSON *status_read(const char *run_folder, const cJSON *job_spec, Shard shard);
/* `last` holds the text that was written last, and is updated. The same is not written twice. */
bool status_write(const char *shard_folder, const cJSON *status, Buffer *last, Error *error);

void status_set_view(cJSON *status, const Display *display);
/* Adds its lines to the display's. They point into the status. */
void status_add_lines(const cJSON *status, Display *display);
