/* Sizes and durations as people write them. The host links this file too. */
#pragma once

#include <stdint.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)

#define SECOND UINT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* No amount is larger, so a double holds each exactly and sums over all slots can't overflow. */
#define AMOUNT_MAX (UINT64_C(1) << 48)

/* "512M", "1.5 GiB", "2 gb". Every unit is a power of 1024. A unit is required. */
bool parse_size(const char *text, uint64_t *bytes);

/* "90s", "1h30m", "2 min". A unit is required. */
bool parse_duration(const char *text, uint64_t *milliseconds);

/* Decimal digits and nothing else. */
bool parse_count(const char *text, uint64_t *count);
