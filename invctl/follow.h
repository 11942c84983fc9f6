/* Following a job to its end, with progress on a terminal. */
#pragma once

#include "invctl/outputs.h"
#include "invctl/session.h"

/* Succeeds if the job does; its last report stays in the session. Unless `outputs` is NULL, the
 * results stream into them while the job runs. A `timeout` of 0 is none. */
bool follow_job(struct session *session, struct client_request request, struct outputs *outputs,
                double timeout, struct error *error);

/* For `submit` and `fetch`: follows the job, publishes its results, tells the coordinator that they
 * are safe, and prints the summary. Ctrl-C leaves the job running. */
bool follow_and_fetch(struct session *session, struct client_request request,
                      struct outputs *outputs, struct error *error);
