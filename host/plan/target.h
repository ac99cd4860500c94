/* Where a run goes, and where it may. */
#pragma once

#include "plan/reader.h"

/* The target of each is a cJSON *, an object that is made if it is NULL. */
bool read_target(Reader *reader, void *target);
bool read_location(Reader *reader, void *location);
