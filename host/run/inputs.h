/* The `inputs` of a verifier with an environment of its own: whole files and folders of the trial's
 * sandboxes, by their paths from /. They are held as changes are (run/changes.h), with the files
 * that are as they were at the start marked `ignored`. So a control can put a changed one back. */
#pragma once

#include "run/changes.h"
#include "sandbox/sandbox.h"

/* Fills in a trial's `inputs`. */
typedef struct InputSink InputSink;

InputSink *inputs_sink_new(Trial *trial);
void inputs_sink_free(InputSink **sink);
bool inputs_copy(InputSink *sink, Sandbox *sandbox, const char *path, const Strings *exclude,
                 Error *error);
/* Fails unless they are all there. */
bool inputs_finish(InputSink *sink, Error *error);
/* The verifier will not run, since with a part of them it might pass work that it should not. */
void inputs_give_up(Trial *trial, const Error *error);
/* For a trial that is graded again: takes them from its record. */
bool inputs_read_record(Trial *trial, Error *error);
/* Whether it is a link that may lead out of its input. It may wait for the disk. */
bool inputs_link_is_external(const Trial *owner, const ExactChange *link);
/* Sends the selection's to the trial's sandbox. One with no lists has them all. */
bool inputs_apply(Trial *trial, const ChosenChanges *selection, Error *error);
