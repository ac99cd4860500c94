/* Fetching a URL into a file, for a Dockerfile's ADD.
 *
 * libcurl is told to use a proxy, and each socket that it asks for leads to proxy_serve. So it
 * resolves and dials nothing itself, and the URL and every redirect meet the checks that a
 * sandbox's requests meet. */
#include "gateway/server/connection.h"
#include "gateway/server/transfer.h"
#include "util/files.h"
#include "util/text.h"

#include <sys/socket.h>

#define REDIRECTS_MAX 10L
#define PROXY_NEVER_DIALLED "http://127.0.0.1:1"

typedef struct {
    int fd;
    uint64_t size, size_max;
    Error error; /* why take_data gave up, if it did */
} Download;

/* Anyone on this machine can connect to an abstract socket, so only our own process is served. */
static void serve_libcurl(Connection *connection, int listener, const cJSON *) {
    while (connection_wait(connection, &(struct pollfd){listener, POLLIN, 0}, 1, NEVER)) {
        AUTO_CLOSE int fd = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
        struct ucred peer;
        if (fd >= 0 &&
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.pid == getpid()) {
            proxy_serve(connection, fd, nullptr);
            return;
        }
    }
}

/* Puts a new listener's address in place of the proxy's. One end of a socketpair would not do,
 * since libcurl 7.88 calls connect even on a socket that is said to be connected. */
static curl_socket_t open_to_proxy(void *connection, curlsocktype, struct curl_sockaddr *address) {
    int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, listener = socket(AF_UNIX, type, 0);
    *address = (struct curl_sockaddr){
        AF_UNIX, SOCK_STREAM, 0, sizeof address->addr, {.sa_family = AF_UNIX}};
    /* Given only a family, the kernel chooses a short abstract name. */
    if (listener < 0 || bind(listener, &address->addr, sizeof(sa_family_t)) < 0 ||
        listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, &address->addr, &address->addrlen) < 0) {
        close_descriptor(&listener);
        return CURL_SOCKET_BAD;
    }
    connection_start_job(connection, serve_libcurl, listener, nullptr);
    return socket(AF_UNIX, type, 0);
}

static size_t take_data(char *data, size_t size, size_t count, void *context) {
    Download *download = context;
    if ((download->size += size * count) > download->size_max)
        return fail_as(0, &download->error, "it is larger than the build's disk limit of %s",
                       format_size(download->size_max).text);
    return write_all(download->fd, data, size * count)
               ? size * count
               : fail_errno_as(0, &download->error, "can't write to your store");
}

static void start(Transfer *transfer, Connection *connection, const char *url, Download *download) {
    CURL *easy = transfer_prepare(transfer, url, PROXY_NEVER_DIALLED);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, ""); /* no_proxy is for proxy_serve to heed */
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_to_proxy);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, connection);
    /* A socket is for one request, and was checked against this connection's hosts alone. */
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, REDIRECTS_MAX);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "trialbox/" VERSION);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_data);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, download);
    transfer_send(transfer);
}

static bool fetch(Connection *connection, const cJSON *request, Error *error) {
    AUTO_CLOSE int fd =
        open(json_text(request, "path", ""), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(error, "can't write to your store");
    Download download = {.fd = fd, .size_max = json_count(request, "size_max")};
    AUTO(transfer_free) Transfer transfer = {};
    start(&transfer, connection, json_text(request, "url", ""), &download);
    while (!transfer.done && connection_wait(connection, nullptr, 0, NEVER))
        continue;
    transfer_stop(&transfer);
    if (!transfer.done)
        return fail(error, "it was cancelled");
    if (*transfer.error)
        return fail(error, "%s", *download.error.text ? download.error.text : transfer.error);
    if (transfer.status / 100 != 2)
        return fail(error, "the server answered %ld", transfer.status);
    time_t modified = curl_getdate(transfer_header(&transfer, "Last-Modified"), nullptr);
    struct timespec time = {modified > 0 ? modified : 0, 0};
    return futimens(fd, (struct timespec[]){time, time}) == 0 ||
           fail_errno(error, "can't write to your store");
}

void download_serve(Connection *connection, int, const cJSON *request) {
    Error error;
    if (fetch(connection, request, &error))
        connection_send(connection, "downloaded", cJSON_CreateObject());
    else
        connection_report(connection, "fault", "%s", error.text);
}
