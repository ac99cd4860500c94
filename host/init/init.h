/* trialbox-init: pid 1 of a trial. It serves the host's requests (protocol.h) until the socket
 * closes. It is linked statically, so no image can put code into it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "init/protocol.h"

#define HOST_FD 0

/* channel.c. Each ends init, and so the trial, if the host is gone or breaks the protocol. */
FrameKind channel_receive(Buffer *payload);
void channel_send(FrameKind kind, const void *payload, size_t length);
void channel_send_descriptor(int fd);
FILE *channel_open_output(void); /* sends FRAME_DATA */
FILE *channel_open_input(void);  /* reads FRAME_DATA; closing it reads on to the empty one */

/* A request's handler sends its own FRAME_DONE, and leaves FRAME_FAILED to its caller. */
typedef bool (*Handler)(const Buffer *payload, Error *error);

/* command.c */
void command_prepare(void);
void command_wait_for_host(void); /* reaps and drains background processes meanwhile */
bool command_run(const Buffer *payload, Error *error);
bool command_end_all(const Buffer *payload, Error *error);

/* launch.c */
typedef struct {
    pid_t pid;
    int input, outputs[STREAM_COUNT]; /* -1 where there is none */
} Child;

bool launch(const Buffer *payload, RunRequest *request, Child *child, Error *error);

/* transfer.c */
bool transfer_plant(const Buffer *payload, Error *error);
bool transfer_write(const Buffer *payload, Error *error);
bool transfer_read(const Buffer *payload, Error *error);

/* changes.c */
bool changes_send(const Buffer *payload, Error *error);

/* space.c */
void space_prepare(void);
uint64_t space_at_start(void);
bool space_is_used_up(void);
