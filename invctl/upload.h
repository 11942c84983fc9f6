/* Sending a job to the coordinator. */
#pragma once

#include "invctl/inputs.h"
#include "invctl/session.h"

/* A new job in this user's name. */
struct submission upload_submission(const struct options *options, const struct inputs *inputs);

/* Submits the job and, unless workers read its inputs, uploads them, resuming after a broken link.
 * An entry that is not finite, an input that changes, or Ctrl-C withdraws the job. `*job` is its id
 * once it has one. */
bool upload_job(struct session *session, struct submission submission, const struct inputs *inputs,
                struct client_request *job, struct error *error);

/* Has the coordinator forget the job, however far it is. */
bool upload_withdraw(struct session *session, struct client_request job);
