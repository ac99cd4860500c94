/* Telling a pack from an experiment: its first line is PACK_MARK and its format. */
#pragma once

#include "util/memory.h"

#define PACK_MARK "trialbox pack "

bool is_pack(const char *path);
