/* What the files of the sandbox client share. */
#pragma once

#include "sandbox/sandbox.h"
#include "util/log.h"

struct Sandbox {
    const char *name;
    Sandbox *whole; /* of a channel, the sandbox; else nullptr */
    pid_t keeper;   /* the helper, which stays behind without privilege to end the sandbox */
    int keeper_socket, init_socket;
    Buffer from_keeper; /* not yet read */
    Buffer incoming;    /* from init */
    size_t consumed;    /* how much of `incoming` has been handed out */
    Buffer outgoing;
    int passed; /* a descriptor from init */
    struct Port {
        uint16_t number;
        int fd;
    } *ports; /* listening sockets on its loopback */
    size_t port_count;
    GatewayConnection *connections[CONNECTION_COUNT];
    uint64_t disk_limit;
    char volume_loop[16]; /* the number of the loop device with its volumes, if that is another's */
    uint8_t address;      /* the last byte of eth0's, or 0 for no eth0 */
    Buffer peer_names;    /* each after a comma */
    bool root, has_proxy;
    bool in_group;    /* it is one of several that start together */
    bool names_proxy; /* in its commands' variables */
    bool init_gone;   /* its socket has closed */
    bool lost;        /* init is gone or has broken the protocol, so no request can be made */
    bool ended;       /* the keeper has given its last counts */
    bool has_run;     /* a command may have taken init over, so no descriptor is taken from it */
    Usage usage;
    uint64_t time_lost, starved; /* the second is as init last told it */
    cpu_set_t cpus;
    CancelToken cancel;
    Fiber *starter; /* while it waits for room */
    TAILQ_ENTRY(Sandbox) in_line;
    bool measuring; /* a fiber is waiting for the keeper's counts */
    bool has_user;
    Ids user;
    struct Upload {
        bool is_tree, has_top, is_folder;
        uint64_t owed; /* of the last entry's data */
    } upload;

    int channel_socket; /* it takes the sockets of channels to init */
    size_t channel_count;
    bool closed; /* it is kept only until its last channel is closed */

    /* Of a channel. There `init_socket` and `lost` are those of the present request. */
    int far_end, socket_errno; /* until init has that end; why there is no socket */
    bool worker_killed;
};

#define INIT_GONE_TEXT "the sandbox was ended from outside, or ran out of memory"

/* How long init may take over a request that is not a command. */
#define REQUEST_TIMEOUT (2 * MINUTE)

/* keeper.c */
typedef enum { CALL_STARTED, CALL_BUSY, CALL_FAILED } CallOutcome;

/* When busy, `error` holds what it waits for. */
CallOutcome keeper_call(Sandbox *sandbox, const SandboxSpec *spec, Error *error);

/* The name of the scratch's device, as in "loop3", which the caller frees; or "" if it has none. */
char *keeper_find_scratch(Sandbox *sandbox, Error *error);

/* Refuses a group that no wait would find room for. */
bool keeper_check_group(const SandboxSpec *specs, size_t count, Error *error);

/* channel.c */
bool channels_prepare(Sandbox *sandbox, Error *error);
void channel_begin_request(Sandbox *channel);
bool channel_hand_over(Sandbox *channel, Error *error); /* unless init has the socket already */
/* Returns its sandbox if that was kept only for this channel. */
Sandbox *channel_free(Sandbox *channel);

typedef struct {
    FrameKind kind;
    const char *data; /* until the next call on the sandbox */
    size_t length;
} Frame;

/* transfer.c */
void transfer_queue(Sandbox *sandbox, FrameKind kind, const void *head, size_t length,
                    const char *path);
/* Returns 1 with init's next data, 0 at its answer, or -1. */
int transfer_next(Sandbox *sandbox, Frame *frame, Error *error);
/* Waits for init's answer, and passes up to `size_max` bytes of data to the sink on the way. */
bool transfer_await(Sandbox *sandbox, uint64_t size_max, DataSink sink, void *context,
                    Error *error);
bool transfer_send(Sandbox *sandbox, const char *data, size_t length, Error *error);
bool transfer_end(Sandbox *sandbox, Error *error); /* of what is sent; it waits for the answer */
/* `link` is -1 if the peer is the sandbox itself. */
bool transfer_peer(Sandbox *sandbox, uint8_t address, const Strings *names, int link, Error *error);
bool transfer_owners(Sandbox *sandbox, const Buffer *owners, Error *error);
/* Adds the TREE_OWNERS of what the layers have at a path. */
bool transfer_seed(Sandbox *sandbox, const char *path, Buffer *tree, Error *error);
/* A listening socket on the sandbox's loopback, or -1. Only before the first command. */
int transfer_listener(Sandbox *sandbox, uint16_t port, Error *error);
/* Adds the dev_t of the scratch. */
bool transfer_scratch_device(Sandbox *sandbox, Buffer *device, Error *error);

/* volumes.c. Tells the sandboxes after `sandboxes[0]` that their volumes are on its scratch. */
bool volumes_offer(Sandbox **sandboxes, size_t count, Error *error);
/* Gives the image's files their owners, but for those that volumes cover. */
bool volumes_apply_other_owners(Sandbox *sandbox, const SandboxSpec *spec, Error *error);
bool volumes_seed(const SandboxSpec *specs, Sandbox **sandboxes, size_t count, Error *error);

/* network.c. Takes the ports of the proxy and of these services now, for a later sandbox_connect.
 */
bool ports_reserve(Sandbox *sandbox, const cJSON *network, Error *error);
void ports_close(Sandbox *sandbox, size_t kept); /* all but the first `kept` */

/* cpus.c */
void cpus_take(cpu_set_t *cpus, uint64_t count, uint64_t slot);
void cpus_give_back(const cpu_set_t *cpus);

/* timing.c */
uint64_t sandbox_cpu_time(Sandbox *sandbox);
/* How long the sandbox has waited for the gateway or a provider, since the last call. */
uint64_t timing_ask_gateway(Sandbox *sandbox);
void timing_report(Sandbox *sandbox); /* queues a FRAME_TIME */

/* A wait for init's answer. */
typedef struct {
    uint64_t until; /* 0 while none is owed */
    uint64_t extensions, first_cpu_time, last_cpu_time;
} AnswerWait;

AnswerWait answer_wait_begin(void);
bool answer_wait_goes_on(Sandbox *sandbox, AnswerWait *answer); /* once `until` has come */

/* read_ahead.c. Set the first two. */
typedef struct {
    int socket;
    uint64_t size_max;
    Buffer data;
    Fiber *owner, *reader;
    bool paused, ending;
} ReadAhead;

void read_ahead_resume(ReadAhead *ahead);
/* Before the caller reads the socket. Hands what was read to frame_next, and tells if any was. */
bool read_ahead_pause(ReadAhead *ahead, Sandbox *sandbox);
void read_ahead_end(ReadAhead *ahead);

/* frames.c */
bool frame_lose(Sandbox *sandbox, const char *why, Error *error);
void frame_queue(Sandbox *sandbox, FrameKind kind, const void *data, size_t length);
void frame_add_bytes(Sandbox *sandbox, const char *data, size_t length); /* that came from init */
/* Sends and receives what it can, waiting once if need be, also on `count` more descriptors. */
bool frame_exchange(Sandbox *sandbox, struct pollfd *more, size_t count, uint64_t deadline,
                    Error *error);
bool frame_send_descriptor(Sandbox *sandbox, int fd, Error *error); /* after all that is queued */
/* Returns 1 with a frame that has arrived, 0 if none has, or -1. */
int frame_next(Sandbox *sandbox, Frame *frame, Error *error);
