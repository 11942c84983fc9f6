/* The small requests, which carry a struct client_request. */
#pragma once

#include "invctl/session.h"

/* A request in this user's name. */
struct client_request request_for_job(uint64_t job, bool force);

/* The same for the job that the operand names, or for none if there is no operand. */
bool request_from_options(const struct options *options, struct client_request *request,
                          struct error *error);

/* Sends a request once and waits for its answer. */
bool request_send(struct session *session, enum client_frame type,
                  const struct client_request *request, struct error *error);

/* Opens a session for one such request about the operand. */
bool request_command(const struct options *options, enum client_frame type, struct error *error);

/* An exchange's timeout for --timeout. */
double request_timeout(const struct options *options);
