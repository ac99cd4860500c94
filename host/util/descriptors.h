/* Passing file descriptors over a Unix socket, beside some data. `flags` are those of send(2) and
 * recv(2). Both set errno. */
#pragma once

#include "util/memory.h"

#define DESCRIPTORS_MAX 64 /* in one message */

/* False unless all of the data was sent. */
bool descriptors_send(int socket, const void *data, size_t length, const int *fds, size_t count,
                      int flags);
/* Returns what recv(2) would. `*count` says how many descriptors are welcome, and then how many
 * came. The kernel closes any others. */
ssize_t descriptors_receive(int socket, void *data, size_t room, int *fds, size_t *count,
                            int flags);
