/* The options with which `results`, `report`, `compare` and `export` choose a part of a run. */
#pragma once

#include "cli/command.h"
#include "results/selection.h"

static inline Selection filters_read(const Arguments *arguments) {
    Selection selection = {};
    for (SelectionKey key = 0; key < BY_COUNT; key++)
        selection.asked[key] = *option_values(arguments, SELECTION_KEYS[key]);
    return selection;
}
