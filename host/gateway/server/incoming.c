/* Reading the body of an agent's request. */
#include "gateway/server/call.h"

#include "units.h"
#include "util/encoding.h"

#include <strings.h>

#define REQUEST_SIZE_MAX (32 * MIB) /* also once it is decompressed */

static bool collect(void *context, const char *data, size_t length) {
    Buffer *body = context;
    buffer_add(body, data, length);
    return body->length <= REQUEST_SIZE_MAX;
}

static bool gunzip(Buffer *body) {
    AUTO_BUFFER packed = *body;
    *body = (Buffer){};
    return gzip_decode(body, packed.data, packed.length, REQUEST_SIZE_MAX);
}

long incoming_read_body(ModelCall *call, Error *error) {
    const char *coding = header_find(&call->head.headers, "content-encoding");
    bool zipped = strcasecmp(coding, "gzip") == 0;
    if (*coding && !zipped && strcasecmp(coding, "identity") != 0)
        return fail_as(415, error,
                       "the request to the model is compressed with %.40s; only gzip is read",
                       coding);
    bool fits = call->head.length <= REQUEST_SIZE_MAX;
    bool whole = fits && body_read(&call->client, &call->head, collect, &call->body);
    bool valid = whole && (!zipped || gunzip(&call->body));
    if (whole)
        call->request_size = call->body.length;
    if (!fits || call->body.length > REQUEST_SIZE_MAX)
        return fail_as(413, error, "the request to the model is over 32 MiB");
    if (!valid)
        return fail_as(400, error, "the request to the model %s",
                       whole ? "is not valid gzip" : "was cut off");
    return 200;
}
