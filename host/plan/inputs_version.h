/* A run has this pin unless trialbox 0.1 began it. Such a run goes on with its inputs as they were
 * made then: all repos have one time and all fixtures another, and JSON's 3.0 is 3. */
#pragma once

#define INPUTS_PIN "inputs"
#define INPUTS_VERSION "2"
