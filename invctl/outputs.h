/* The files that a job leaves: its results and, with --timeline, its page. None has a name until
 * all are whole. */
#pragma once

#include "invctl/session.h"
#include "invctl/timeline.h"

/* Zeroed, it is safe to close. */
struct outputs {
    const struct options *options;
    int count;
    char *paths[JOB_OUTPUTS];
    /* If `factor` has yet to make its directory, the files wait beside it under these names. */
    char *stand_ins[JOB_OUTPUTS];
    struct matrix_layout layouts[JOB_OUTPUTS];
    json_t *looks;
    struct matrix_output *matrices[JOB_OUTPUTS];
    struct timeline_page *page;
};

/* Names the files and checks that they can be written. It needs no shapes in `request`. */
bool outputs_prepare(struct outputs *outputs, const struct options *options,
                     const struct job_request *request, struct error *error);

/* Makes room for the results, all zero. It keeps a reference to `looks`. */
bool outputs_open(struct outputs *outputs, const struct job_request *request, json_t *looks,
                  struct error *error);

/* Starts the results afresh. */
bool outputs_reopen(struct outputs *outputs, struct error *error);

/* Converts the results, draws the page, and then gives all their names. */
bool outputs_publish(struct outputs *outputs, struct session *session, uint64_t job,
                     struct error *error);

void outputs_close(struct outputs *outputs);
