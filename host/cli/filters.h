/* The options with which `results`, `report`, `compare` and `export` choose a part of a run. */
#pragma once

#include "cli/command.h"
#include "results/selection.h"

#define FILTER_OPTION(name, value, help) {name, value, "only " help, 0}
#define FILTER_OPTIONS                                                                             \
    FILTER_OPTION("task", "ID", "this task"), FILTER_OPTION("tag", "TAG", "tasks with this tag"),  \
        FILTER_OPTION("agent", "ID", "this agent"), FILTER_OPTION("model", "NAME", "this model"),  \
        FILTER_OPTION("treatment", "ID", "this treatment")

static inline Selection filters_read(const Arguments *arguments) {
    Selection selection = {};
    for (SelectionKey key = 0; key < BY_COUNT; key++)
        selection.asked[key] = *option_values(arguments, SELECTION_KEYS[key]);
    return selection;
}
