/* Removing half-made files when Ctrl-C or its like ends the program.
 *
 * A signal handler can do next to nothing while other threads still write. So it runs this program
 * anew in the same process, as `trialbox worker sweep SIGNAL`. That ends the threads and releases
 * the locks on the drafts, which are then removed as any that a dead process has left. */
#pragma once

/* For a program that has that command. */
void interrupt_enable(void);
/* Handles each of the signals that would now end the program. */
void interrupt_expect_drafts(void);
/* For that command: gives the children a moment to end, calls `sweep`, and ends by the signal. */
[[noreturn]] void interrupt_finish(int number, void (*sweep)(void));
