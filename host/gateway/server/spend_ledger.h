/* This gateway's part in the run's spending (gateway/spending.h). A connection whose config names
 * no `run` folder, as in a replay, spends nothing. */
#pragma once

#include "gateway/server/connection.h"
#include "gateway/server/meter.h"

/* What all of the run's gateways have spent, with all tokens counted in `tokens.input`. */
bool ledger_total(const Connection *connection, Meter *total, Error *error);
bool ledger_add(const Connection *connection, const Meter *more, Error *error);
