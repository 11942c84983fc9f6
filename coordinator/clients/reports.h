/* The JSON documents of proto/client.h. The caller owns each. */
#pragma once

#include "coordinator/workers/registry.h"

#include <jansson.h>

json_t *reports_job(struct job *job);
json_t *reports_timeline(struct job *job);
json_t *reports_status(struct job_table *jobs, const struct registry *registry);

/* What users call a job in this phase. */
const char *reports_state_name(enum job_phase phase, bool started);
