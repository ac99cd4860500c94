/* Whether a command's output is a trickle, such as a test runner's dots. Passing each drop on would
 * cost the command a wake-up of init and of the host, so init then rests between reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PACE_REST_MILLISECONDS 20

/* Starts as {0}. */
typedef struct {
    uint64_t since, bytes; /* of the present period */
    bool trickles;
} Pace;

/* Call it after each read that gave something. */
void pace_note(Pace *pace, size_t count);
