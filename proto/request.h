/* A job's request on the wire and in the state directory, so it may only grow at its end. */
#pragma once

#include "proto/codec.h"

extern const struct schema job_request_schema;
