/* Base64, gzip, and the escapes of URLs. Each function adds to `out`. */
#pragma once

#include "util/buffer.h"

typedef enum { BASE64_PLAIN, BASE64_URL /* with no padding, as in a JWT */ } Base64;

void base64_encode(Buffer *out, const void *data, size_t length, Base64 kind);
bool base64_decode(Buffer *out, const char *text); /* BASE64_PLAIN */

void gzip_encode(Buffer *out, const void *data, size_t length);
/* False unless it is one valid member. It gives up once `out` is over `size_max`. */
bool gzip_decode(Buffer *out, const void *data, size_t length, size_t size_max);

/* Escapes all but letters, digits, "-._~" and the characters of `kept`. */
void percent_encode(Buffer *out, const char *text, size_t length, const char *kept);
/* What is no escape stays as it is, and so does %00. */
void percent_decode(Buffer *out, const char *text, size_t length);
