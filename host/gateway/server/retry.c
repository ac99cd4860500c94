/* Whether a failed attempt is repeated, and after how long. */
#include "gateway/server/call.h"

#include "units.h"

#include <math.h>
#include <time.h>

#define FIRST_DELAY (SECOND / 2)
#define DELAY_MAX (2 * MINUTE)
/* How long a rate limit is waited out, from the first time that a call meets it. */
#define RATE_LIMIT_WAIT (30 * MINUTE)

/* How long the provider asks us to wait, or 0. */
static uint64_t asked_delay(const Transfer *transfer) {
    const char *after = transfer_header(transfer, "retry-after");
    const char *google = strstr(buffer_text(&transfer->body), "\"retryDelay\"");
    double delay = strtod(transfer_header(transfer, "retry-after-ms"), nullptr);
    if (!(delay > 0))
        delay = SECOND * (strchr(after, ':') ? difftime(curl_getdate(after, nullptr), time(nullptr))
                                             : strtod(after, nullptr));
    if (!(delay > 0) && google)
        delay = SECOND * strtod(google + strcspn(google, "0123456789"), nullptr);
    return delay > 0 ? (uint64_t)fmin(delay, DAY) : 0;
}

static uint64_t growing_delay(uint64_t tries) {
    uint64_t longest = smaller(FIRST_DELAY << smaller(tries, 8), MINUTE);
    return longest / 2 + arc4random_uniform((uint32_t)longest / 2);
}

bool retry_may_help(const ModelCall *call) {
    const Transfer *transfer = &call->transfer;
    const char *advice = transfer_header(transfer, "x-should-retry");
    if (!call_has_provider_failed(call) || call->responded || transfer->failed_for_good ||
        !call_is_billed(call) || call_is_replaced(call))
        return false;
    if (call->failure >= FAILURE_OVERLOAD && *advice && transfer->status != 200)
        return same_text(advice, "true");
    return call->failure >= FAILURE_RATE_LIMIT;
}

void retry_slow_down(const ModelCall *call) {
    uint64_t asked = asked_delay(&call->transfer);
    if (call->failure == FAILURE_RATE_LIMIT || call->failure == FAILURE_OVERLOAD)
        provider_back_off(call->connection->endpoint->provider,
                          asked > RATE_LIMIT_WAIT ? 0 : smaller(asked, DELAY_MAX));
}

/* A provider that keeps asking for a moment's wait is not taken at its word for long. */
static bool wait_out_rate_limit(ModelCall *call, Retries *retries, uint64_t *delay) {
    if (!retries->rate_limits)
        retries->limited_since = clock_now();
    *delay = asked_delay(&call->transfer);
    if (!*delay)
        *delay = growing_delay(retries->rate_limits);
    else if (retries->rate_limits >= retries->most)
        *delay = larger(*delay, growing_delay(retries->rate_limits - retries->most));
    retries->rate_limits++;
    return clock_now() + *delay <= retries->limited_since + RATE_LIMIT_WAIT ||
           fail_within(&call->error, "its rate limit lasts over %s",
                       format_duration(RATE_LIMIT_WAIT).text);
}

bool retry_plan(ModelCall *call, Retries *retries, uint64_t *delay) {
    long status = call->transfer.status;
    *delay = 0;
    if (outgoing_withdraw_usage(call) || edits_withdraw_reasoning(call))
        return true;
    /* AWS says 403 of a token that has expired. */
    if ((status == 401 || status == 403) && call_has_provider_failed(call) && !retries->renewed &&
        (retries->renewed = provider_forget_credentials(call->connection->endpoint->provider)))
        return true;
    if (!retries->most || !retry_may_help(call))
        return false;
    if (call->failure == FAILURE_RATE_LIMIT)
        return wait_out_rate_limit(call, retries, delay);
    *delay = smaller(asked_delay(&call->transfer), DELAY_MAX);
    *delay = *delay ? *delay : growing_delay(retries->faults);
    return retries->faults++ < retries->most;
}
