/* One client's link and its open request, shared by the visit_*.c files.
 *
 * A request has a function that each pass calls until it has answered. So it never waits: it looks
 * at the state of things, sends what it can, and returns. */
#pragma once

#include "coordinator/job.h"

#include <jansson.h>

enum {
    EXCERPT_CHUNKS = 4
};

/* Chunks of a job's file, read for the client. */
struct excerpt {
    struct job_file *file; /* set while they are being read */
    char *bytes;           /* set from then until they are sent */
    int64_t offset, size;
    uint64_t checksums[EXCERPT_CHUNKS];
    struct error error;
};

/* All zero when a request begins. */
struct request_state {
    bool begun;
    double reported_at;
    struct result_position position; /* of the next piece to send */
    /* The bytes read of the present block or document, their checksum, and a document's size. */
    int64_t offset, size;
    uint64_t checksum;
    uint64_t drained_instance;
};

struct visit {
    struct coordinator *coordinator;
    struct link *link; /* NULL once it has closed */
    unsigned type;     /* of the open request, or 0 */
    union client_message message;
    struct job *job; /* that the request is about; counted in its references */
    struct request_state state;
    struct excerpt excerpt;
    void *landing; /* the chunk that is being uploaded */
};

/* Ends the request. NULL means success. */
void visit_answer(struct visit *visit, const struct error *error);
__attribute__((format(printf, 3, 4))) void visit_refuse(struct visit *visit, enum status status,
                                                        const char *format, ...);

void visit_hang_up(struct visit *visit);
void visit_attach(struct visit *visit, struct job *job);

/* Takes over `document`. */
void visit_send_json(struct visit *visit, enum document_kind kind, json_t *document);

/* Starts to read up to `size` bytes into the excerpt, unless the link is congested. The request is
 * not called again until they are there. */
void visit_read(struct visit *visit, struct job_file *file, int64_t offset, int64_t size);
void visit_drop_excerpt(struct visit *visit);

/* The requests. All but check, submit, status, drain and shutdown find `job` set. */
void visit_check(struct visit *visit);
void visit_submit(struct visit *visit);
void visit_describe(struct visit *visit);
void visit_follow(struct visit *visit);
void visit_timeline(struct visit *visit);
void visit_status(struct visit *visit);
void visit_fetched(struct visit *visit);
void visit_cancel(struct visit *visit);
void visit_forget(struct visit *visit);
void visit_drain(struct visit *visit);
void visit_shutdown(struct visit *visit);

/* A CLIENT_UPLOAD frame, whose `size` bytes are in `landing`. */
void visit_upload(struct visit *visit, const struct upload *upload, int64_t size);
