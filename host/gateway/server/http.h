/* HTTP/1.1 from a sandbox, with one request on each socket. All input is hostile. */
#pragma once

#include "gateway/server/connection.h"

/* The buffers of one socket. It borrows `fd`, and never closes it. */
typedef struct {
    Connection *connection;
    int fd;
    Buffer unread;
    Buffer unsent; /* from `sent` on */
    size_t sent;
    bool broke_off;
    bool queues; /* a write does not wait, but leaves the rest in `unsent` */
} Peer;

#define AUTO_PEER AUTO(peer_finish) Peer

bool peer_write(Peer *peer, const char *data, size_t length);
bool peer_flush(Peer *peer);
/* Ends our side, and lingers a little, since closing on unread data could lose what we wrote. */
void peer_finish(Peer *peer);

typedef struct {
    char *text;      /* holds the next three */
    char *words[3];  /* method, target and version; or version, status and reason */
    Strings headers; /* each as "name: value", with the name in lower case */
    uint64_t length; /* of the body, unless it is chunked */
    bool chunked;
} Head;

#define AUTO_HEAD AUTO(head_free) Head

bool head_read(Peer *peer, Head *head, Error *error);
void head_free(Head *head);
const char *header_find(const Strings *headers, const char *name); /* "" if there is none */
bool header_has_control(const char *text); /* a control character but for a tab */
/* Whether the header has one of the names, which end with nullptr. */
bool header_is_among(const char *header, const char *const *names);

typedef bool (*BodySink)(void *context, const char *data, size_t length);

/* Passes on exactly one body, without its framing. */
bool body_read(Peer *peer, const Head *head, BodySink sink, void *context);
bool chunk_write(Peer *peer, const char *data, size_t length); /* the last one is empty */

/* With a nullptr body, chunks are to follow. */
bool respond_with(Peer *peer, long status, const Strings *headers, const Buffer *body);
bool respond(Peer *peer, long status, const char *type, const Buffer *body);
