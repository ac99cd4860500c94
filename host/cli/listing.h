/* Rows that are printed as a table for people, or as JSON lines for programs. */
#pragma once

#include "cli/command.h"
#include "util/json.h"

#define LISTING_FORMAT {"format", "FORMAT", "text (default) or jsonl", 0}

/* formats/lib/listing.lua has each command's columns. */
bool listing_print(const Arguments *arguments, const cJSON *rows, Error *error);
