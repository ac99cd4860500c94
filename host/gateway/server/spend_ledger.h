/* This gateway's part in the run's spending (gateway/spending.h). A link whose terms name no `run`
 * folder, as in a replay, spends nothing. */
#pragma once

#include "gateway/server/connection.h"
#include "gateway/server/meter.h"

/* What all of the run's gateways have spent, with the tokens all as input. */
bool account_total(const Link *link, Meter *total, Error *error);
bool account_add(const Link *link, const Meter *more, Error *error);
