#include "gateway/server/transfer.h"

#include "gateway/server/aws_events.h"
#include "units.h"
#include "util/text.h"

#include <sys/epoll.h>

#define REPLY_SIZE_MAX (64 * MIB)
#define CONNECT_SECONDS 30L
#define SILENCE_SECONDS 900L

/* libcurl's sockets are gathered in one epoll set, on which one fiber waits. */
static struct {
    CURLM *multi;
    int sockets;
    uint64_t deadline;
    Fiber *fiber;
    bool ending;
} pump = {.deadline = NEVER};

static int watch_socket(CURL *, curl_socket_t fd, int what, void *, void *) {
    struct epoll_event event = {
        (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0), {.fd = fd}};
    epoll_ctl(pump.sockets, EPOLL_CTL_DEL, fd, nullptr);
    if (event.events)
        epoll_ctl(pump.sockets, EPOLL_CTL_ADD, fd, &event);
    return 0;
}

static int set_timer(CURLM *, long milliseconds, void *) {
    pump.deadline = milliseconds < 0 ? NEVER : clock_now() + (uint64_t)milliseconds;
    if (pump.fiber && pump.fiber != fiber_current())
        fiber_wake(pump.fiber);
    return 0;
}

static void read_head(Transfer *transfer) {
    const char *type = nullptr;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &transfer->status);
    curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_TYPE, &type);
    const char *start = buffer_text(&transfer->body); /* ChatGPT's streams may have no type */
    transfer->framed = transfer->status == 200 && type && strcasestr(type, AWS_EVENTS_TYPE);
    transfer->streamed = transfer->status == 200 &&
                         (type ? transfer->framed || strcasestr(type, "text/event-stream")
                               : starts_with(start, "event:") || starts_with(start, "data:"));
}

static void finish(CURL *easy, CURLcode result) {
    char *private = nullptr;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &private);
    Transfer *transfer = (Transfer *)private;
    read_head(transfer);
    transfer->done = true;
    bool too_large = result == CURLE_WRITE_ERROR && !*transfer->bad_frame.text;
    transfer->failed_for_good = too_large || result == CURLE_PEER_FAILED_VERIFICATION;
    if (*transfer->bad_frame.text)
        snprintf(transfer->error, sizeof transfer->error, "%.200s", transfer->bad_frame.text);
    else if (too_large)
        snprintf(transfer->error, sizeof transfer->error, "the reply is over 64 MiB");
    else if (result == CURLE_OK)
        transfer->error[0] = '\0';
    else if (!transfer->error[0])
        snprintf(transfer->error, sizeof transfer->error, "%s", curl_easy_strerror(result));
    fiber_wake(transfer->owner);
}

static void run_pump(void *) {
    pump.fiber = fiber_current();
    while (!pump.ending) {
        struct epoll_event events[64];
        int ignored;
        fiber_poll(&(struct pollfd){pump.sockets, POLLIN, 0}, 1, pump.deadline);
        int count = epoll_wait(pump.sockets, events, LENGTH(events), 0);
        for (int i = 0; i < count; i++)
            curl_multi_socket_action(pump.multi, events[i].data.fd, 0, &ignored);
        if (clock_now() >= pump.deadline) {
            /* libcurl sets the timer only when it changes, and ours may have fired early. */
            long left = -1;
            curl_multi_socket_action(pump.multi, CURL_SOCKET_TIMEOUT, 0, &ignored);
            curl_multi_timeout(pump.multi, &left);
            set_timer(pump.multi, left, nullptr);
        }
        for (const CURLMsg *message; (message = curl_multi_info_read(pump.multi, &ignored));)
            finish(message->easy_handle, message->data.result);
    }
    pump.fiber = nullptr;
    curl_multi_cleanup(pump.multi);
    curl_global_cleanup();
}

void transfers_begin(void) {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(pump.multi = curl_multi_init()) ||
        (pump.sockets = epoll_create1(EPOLL_CLOEXEC)) < 0) {
        fputs("trialbox-gateway: can't set up libcurl\n", stderr);
        _exit(1);
    }
    curl_multi_setopt(pump.multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(pump.multi, CURLMOPT_TIMERFUNCTION, set_timer);
    /* So that one broken connection takes only one trial's call with it. */
    curl_multi_setopt(pump.multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    fiber_start(run_pump, nullptr);
}

void transfers_end(void) {
    pump.ending = true;
    if (pump.fiber)
        fiber_wake(pump.fiber);
}

/* libcurl bounds the size of a head. */
static size_t take_header(char *line, size_t size, size_t count, void *context) {
    Transfer *transfer = context;
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (transfer->status || status < 200 || (*line != '\r' && *line != '\n'))
        return size * count;
    for (struct curl_header *header = nullptr;
         (header = curl_easy_nextheader(transfer->easy, CURLH_HEADER, -1, header));) {
        AUTO_FREE char *name = make_lower(copy_text(header->name));
        strings_take(&transfer->reply_headers, format_text("%s: %s", name, header->value));
    }
    read_head(transfer);
    fiber_wake(transfer->owner);
    return size * count;
}

static size_t take_data(char *data, size_t size, size_t count, void *context) {
    Transfer *transfer = context;
    if (transfer->body.length + size * count > REPLY_SIZE_MAX)
        return 0;
    read_head(transfer);
    buffer_add(transfer->framed ? &transfer->frames : &transfer->body, data, size * count);
    if (!aws_events_decode(&transfer->frames, &transfer->body, &transfer->bad_frame))
        return 0;
    read_head(transfer); /* again, for a stream that only its start gives away */
    fiber_wake(transfer->owner);
    return size * count;
}

CURL *transfer_prepare(Transfer *transfer, const char *url, const char *proxy) {
    CURL *easy = transfer->easy = curl_easy_init();
    const char *authorities = variable_or("SSL_CERT_FILE", nullptr);
    transfer->owner = fiber_current();
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, proxy ? proxy : "");
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, SILENCE_SECONDS);
    if (authorities)
        curl_easy_setopt(easy, CURLOPT_CAINFO, authorities);
    return easy;
}

void transfer_send(Transfer *transfer) {
    if (curl_multi_add_handle(pump.multi, transfer->easy) != CURLM_OK) {
        snprintf(transfer->error, sizeof transfer->error, "libcurl can't start the request");
        transfer->done = true;
    }
}

/* Redirects are not followed, so the key goes to this URL alone. */
void transfer_start(Transfer *transfer, const char *url, const char *proxy, const Strings *headers,
                    const Buffer *body) {
    CURL *easy = transfer_prepare(transfer, url, proxy);
    transfer->headers = curl_slist_append(nullptr, "Expect:");
    for (size_t i = 0; i < headers->count; i++) {
        AUTO_FREE char *header = copy_text(headers->items[i]);
        char *colon = strchr(header, ':');
        if (colon && same_text(colon, ": ")) /* libcurl's way to say that the value is empty */
            memcpy(colon, ";", sizeof ";");
        transfer->headers = curl_slist_append(transfer->headers, header);
    }
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    if (body) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, buffer_text(body));
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->length);
    }
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, 0L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_data);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    transfer_send(transfer);
}

const char *transfer_header(const Transfer *transfer, const char *name) {
    struct curl_header *header;
    return transfer->easy &&
                   curl_easy_header(transfer->easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : "";
}

void transfer_stop(Transfer *transfer) {
    curl_off_t sent = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
    transfer->uploaded = sent > 0;
    curl_multi_remove_handle(pump.multi, transfer->easy);
}

void transfer_free(Transfer *transfer) {
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    strings_free(&transfer->reply_headers);
    buffer_free(&transfer->body);
    buffer_free(&transfer->frames);
    *transfer = (Transfer){};
}
