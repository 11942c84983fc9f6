/* The small requests, which carry a struct client_request. */
#pragma once

#include "client/session.h"

/* A request in this user's name. */
struct client_request request_for_job(uint64_t job, bool force);

/* Sends a request once and waits for its answer. */
bool request_send(struct session *session, enum client_frame type,
                  const struct client_request *request, struct error *error);

/* Has the coordinator forget the job, however far it is. */
bool request_withdraw(struct session *session, struct client_request job);
