#pragma once

#include "common/error.h"

#include <stdint.h>

/* Runs $SEEDS seeds, or else `count`, from $FIRST_SEED. It prints how to replay those that fail,
 * and stops at ten of them. */
int seeds_count_failures(bool (*run)(uint64_t seed, struct error *error), uint64_t count);
