/* The parts of a round that take long, and so run on a thread: building the plan, checking what a
 * restart found on disk, and the survey. They work on copies, so the job may end meanwhile. */
#pragma once

#include "coordinator/job.h"

struct groundwork {
    /* Copied from the job. */
    struct submission submission;
    struct round_record record;
    uint64_t checksums[UPLOAD_PARTS];
    struct job_file *parts[UPLOAD_PARTS], *survey_file, *results_file;
    stored_blocks blocks;
    bool input_doubted;
    struct matrix_layout survey_layout; /* set by the caller, for the survey */

    _Atomic bool stop;
    void *owner;

    /* Found. The plan and survey steps also complete `record`. */
    struct plan plan;
    bool stale;         /* the stored round does not fit the plan, or its survey file is damaged */
    struct error error; /* STATUS_OK if the job can go on */
};

struct groundwork *groundwork_create(const struct job *job, void *owner);
void groundwork_destroy(struct groundwork *work);

/* These two are for background_run_long, with the groundwork as their context. */

/* Builds the plan. Stored blocks that fail their checksums get the version 0. */
void groundwork_plan(void *context);

/* Verifies doubted inputs, and surveys them unless the record says that this was done. */
void groundwork_survey(void *context);

/* The upload part that holds input `index`. */
static inline int groundwork_input_part(const struct job_request *request, uint32_t index)
{
    return (int)smaller(index, job_input_count(request) - 1);
}

/* Checks the inputs against the checksums of their upload. */
void groundwork_verify(void *context);
