/* For the commands that open a run again. */
#pragma once

#define DRIFT_OPTION                                                                               \
    { "allow-drift", NULL, "go on where the pins can't be held, and drop the label", 0 }
