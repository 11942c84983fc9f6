/* Sending a job to the coordinator. */
#pragma once

#include "client/session.h"

/* The inputs that go through the coordinator. All is borrowed. */
struct upload_source {
    struct matrix_file files[JOB_INPUTS];
    const char *names[JOB_INPUTS]; /* for errors */
    const char *metadata;          /* of the submission's `metadata_size` */
    void *owner;
    /* Fails if an input has changed. It is asked often, and `thorough` after the last read. */
    bool (*unchanged)(void *owner, bool thorough, struct error *error);
    void (*progress)(void *owner, int64_t sent, int64_t total); /* in bytes */
};

/* A new job in this user's name, with the coordinator as every endpoint. */
struct submission upload_submission(const struct job_request *request, const char *name);

/* Submits the job and uploads `source`, which is NULL if there is nothing to send, resuming after a
 * broken link. An entry that is not finite, an input that changes, or session_abort with
 * STATUS_INTERRUPTED withdraws the job. `*job` is its id once it has one. */
bool upload_job(struct session *session, const struct submission *submission,
                const struct upload_source *source, struct client_request *job,
                struct error *error);
