/* A turn's fixtures are a part of that turn's start. But they are sent to a live sandbox, so init
 * reports them as changes to the task's start. This module corrects that report: a fixture that is
 * as it came is no change, and one that the agent has edited or removed has the fixture as its old
 * version. A fresh verifier then gets the fixtures wherever it gets no change. */
#pragma once

#include "run/changes.h"

typedef enum { PART_WORKSPACE, PART_OUTSIDE, PART_INPUTS } ChangedPart;

/* Corrects changes that have just been listed, for the fixtures of the turns so far. */
bool turn_fixtures_correct(const Trial *trial, Collecting *collecting, ChangedPart part,
                           Error *error);
/* Sends those fixtures to a verifier's sandbox that has had the selection. */
bool turn_fixtures_put_back(Trial *trial, const ChosenChanges *selection, Error *error);
