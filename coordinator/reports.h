/* The JSON documents that proto/client.h describes. The caller owns each. */
#pragma once

#include "coordinator/job.h"

#include <jansson.h>

json_t *reports_job(struct job *job);
json_t *reports_timeline(struct job *job);
json_t *reports_status(struct coordinator *coordinator);
