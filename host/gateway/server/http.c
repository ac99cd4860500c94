#include "gateway/server/http.h"

#include "units.h"

#include <ctype.h>
#include <sys/socket.h>

#define HEAD_SIZE_MAX (64 * KIB)
#define BLOCK_SIZE (64 * KIB)
#define HEAD_TIMEOUT MINUTE
#define IDLE_TIMEOUT (2 * MINUTE)

/* It always waits first, so that a peer that never pauses can't keep other fibers from running. */
static bool read_more(Peer *peer, uint64_t deadline) {
    Buffer *in = &peer->unread;
    while (connection_wait(peer->connection, &(struct pollfd){peer->fd, POLLIN, 0}, 1, deadline)) {
        ssize_t count = recv(peer->fd, buffer_reserve(in, BLOCK_SIZE), BLOCK_SIZE, MSG_DONTWAIT);
        buffer_resize(in, in->length + (count < 0 ? 0 : (size_t)count));
        if (count >= 0 || errno != EAGAIN)
            return count > 0;
    }
    return false;
}

bool peer_flush(Peer *peer) {
    Buffer *out = &peer->unsent;
    for (uint64_t deadline = clock_now() + IDLE_TIMEOUT; peer->sent < out->length;) {
        ssize_t count = send(peer->fd, out->data + peer->sent, out->length - peer->sent,
                             MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count > 0) {
            peer->sent += (size_t)count;
            deadline = clock_now() + IDLE_TIMEOUT;
        } else if (errno == EAGAIN && peer->queues) {
            return true;
        } else if (errno != EAGAIN ||
                   !connection_wait(peer->connection, &(struct pollfd){peer->fd, POLLOUT, 0}, 1,
                                    deadline)) {
            break;
        }
    }
    bool whole = peer->sent == out->length;
    buffer_free(out);
    peer->sent = 0;
    return whole;
}

bool peer_write(Peer *peer, const char *data, size_t length) {
    buffer_add(&peer->unsent, data, length);
    return peer_flush(peer);
}

void peer_finish(Peer *peer) {
    peer->queues = false;
    if (peer->fd >= 0 && peer_flush(peer) && shutdown(peer->fd, SHUT_WR) == 0)
        for (uint64_t deadline = clock_now() + 2 * SECOND; read_more(peer, deadline);)
            buffer_resize(&peer->unread, 0);
    buffer_free(&peer->unread);
}

/* The text before `ending`, for the caller to free. nullptr if it is too long or has a NUL. */
static char *read_through(Peer *peer, const char *ending, uint64_t deadline) {
    Buffer *in = &peer->unread;
    size_t size = strlen(ending), searched = 0;
    const char *end;
    while (!(end = memmem(buffer_text(in) + searched, in->length - searched, ending, size))) {
        searched = in->length - smaller(in->length, size);
        if (in->length > HEAD_SIZE_MAX || !read_more(peer, deadline))
            return nullptr;
    }
    size_t length = (size_t)(end - in->data);
    if (length > HEAD_SIZE_MAX || memchr(in->data, 0, length))
        return nullptr;
    char *text = format_text("%.*s", (int)length, in->data);
    buffer_drop_front(in, length + size);
    return text;
}

static char *next_line(char **rest) {
    char *line = *rest, *end = line ? strstr(line, "\r\n") : nullptr;
    if (end)
        *end = '\0';
    *rest = end ? end + 2 : nullptr;
    return line;
}

bool header_has_control(const char *text) {
    for (; *text; text++)
        if (iscntrl((unsigned char)*text) && *text != '\t')
            return true;
    return false;
}

static bool add_header(Head *head, char *line, bool *framed) {
    char *value = line;
    for (; isalnum((unsigned char)*value) || (*value && strchr("!#$%&'*+-.^_`|~", *value)); value++)
        *value = (char)tolower((unsigned char)*value);
    if (value == line || *value != ':' || header_has_control(value))
        return false;
    *value++ = '\0';
    value += strspn(value, " \t");
    for (char *end = value + strlen(value); end > value && isblank((unsigned char)end[-1]);)
        *--end = '\0';
    strings_take(&head->headers, format_text("%s: %s", line, value));
    bool is_length = same_text(line, "content-length");
    if (!is_length && !same_text(line, "transfer-encoding"))
        return true;
    /* With two framings, we and the next server might disagree on where the body ends. */
    if (*framed)
        return false;
    *framed = true;
    head->chunked = !is_length;
    return is_length ? parse_count(value, &head->length) : strcasecmp(value, "chunked") == 0;
}

bool head_read(Peer *peer, Head *head, Error *error) {
    char *rest = head->text = read_through(peer, "\r\n\r\n", clock_now() + HEAD_TIMEOUT);
    if (!rest)
        return fail(error, "no HTTP head of at most 64 KiB came within a minute");
    char *line = next_line(&rest);
    bool framed = false, ok = !header_has_control(line) && !strchr(line, '\t');
    head->words[0] = strsep(&line, " ");
    head->words[1] = strsep(&line, " ");
    head->words[2] = line ? line : "";
    while (ok && (line = next_line(&rest)))
        ok = add_header(head, line, &framed);
    return (ok && head->words[1]) || fail(error, "this is not well-formed HTTP/1.1");
}

void head_free(Head *head) {
    free(head->text);
    strings_free(&head->headers);
}

bool header_is_among(const char *header, const char *const *names) {
    for (; *names; names++)
        if (starts_with(header, *names) && header[strlen(*names)] == ':')
            return true;
    return false;
}

const char *header_find(const Strings *headers, const char *name) {
    for (size_t i = 0; i < headers->count; i++)
        if (header_is_among(headers->items[i], (const char *[]){name, nullptr}))
            return headers->items[i] + strlen(name) + 2;
    return "";
}

static bool pass_on(Peer *peer, uint64_t length, BodySink sink, void *context) {
    for (Buffer *in = &peer->unread; length;) {
        if (!in->length && !read_more(peer, clock_now() + IDLE_TIMEOUT))
            return false;
        size_t size = smaller(length, in->length);
        if (!sink(context, in->data, size))
            return false;
        buffer_drop_front(in, size);
        length -= size;
    }
    return true;
}

bool body_read(Peer *peer, const Head *head, BodySink sink, void *context) {
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    if (*header_find(&head->headers, "expect") && !peer_write(peer, go_on, strlen(go_on)))
        return false;
    while (head->chunked) {
        AUTO_FREE char *line = read_through(peer, "\r\n", clock_now() + IDLE_TIMEOUT);
        if (!line || !isxdigit((unsigned char)*line))
            return false;
        uint64_t size = strtoull(line, nullptr, 16);
        if (!size)
            return true;
        if (!pass_on(peer, size, sink, context))
            return false;
        AUTO_FREE char *end = read_through(peer, "\r\n", clock_now() + IDLE_TIMEOUT);
        if (!end || *end)
            return false;
    }
    return pass_on(peer, head->length, sink, context);
}

bool chunk_write(Peer *peer, const char *data, size_t length) {
    AUTO_BUFFER chunk = {};
    buffer_printf(&chunk, "%zx\r\n", length);
    buffer_add(&chunk, data, length);
    buffer_add_text(&chunk, "\r\n");
    return peer_write(peer, chunk.data, chunk.length);
}

bool respond_with(Peer *peer, long status, const Strings *headers, const Buffer *body) {
    AUTO_BUFFER out = {};
    buffer_printf(&out, "HTTP/1.1 %ld %s\r\nConnection: close\r\n", status,
                  status == 200 ? "OK" : "Refused");
    for (size_t i = 0; i < headers->count; i++)
        buffer_printf(&out, "%s\r\n", headers->items[i]);
    if (body) {
        buffer_printf(&out, "Content-Length: %zu\r\n\r\n", body->length);
        buffer_add(&out, buffer_text(body), body->length);
    } else {
        buffer_add_text(&out, "Transfer-Encoding: chunked\r\n\r\n");
    }
    return peer_write(peer, out.data, out.length);
}

bool respond(Peer *peer, long status, const char *type, const Buffer *body) {
    AUTO_STRINGS headers = {};
    strings_take(&headers, format_text("Content-Type: %s", type));
    return respond_with(peer, status, &headers, body);
}
