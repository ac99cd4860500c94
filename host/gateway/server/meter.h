/* Counts of calls, tokens and cost: for one call, one trial or the run. */
#pragma once

#include "gateway/server/dialects/dialect.h"

typedef struct {
    double calls;
    Tokens tokens;
    double cost;    /* in US dollars; NAN if a price is unknown */
    bool estimated; /* a provider gave no count, so it was taken from sizes */
} Meter;

/* `price` is an entry of the price table, or null. */
double meter_cost(const Tokens *tokens, const cJSON *price);
void meter_add(Meter *meter, const Meter *more);
/* The key of `budget` that is spent, or nullptr. */
const char *meter_spent(const Meter *meter, const cJSON *budget);
void meter_write(const Meter *meter, cJSON *object);
