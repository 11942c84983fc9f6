/* What the state directory stores of a round. Add fields only at the ends, with a zero that means
 * what records without the field meant. */
#pragma once

#include "proto/codec.h"

/* Of a verdict, only what reports show of the answer is stored. */
extern const struct schema plan_params_schema, prescan_schema, verdict_schema;
