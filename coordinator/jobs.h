/* The jobs that are in memory. */
#pragma once

#include "coordinator/job.h"

struct jobs {
    struct coordinator *coordinator;
    ARRAY(struct job *) open;     /* the unfinished ones in the order of their submission */
    ARRAY(struct round *) rounds; /* those that jobs have now */
    bool review_queue;
    bool store_failing;
};

struct jobs *jobs_create(struct coordinator *coordinator);

/* Takes up the store's unfinished jobs. */
void jobs_resume(struct jobs *jobs);

/* Whether a round from before the restart has yet to reach the scheduler. */
bool jobs_recovering(const struct jobs *jobs);

/* Stops all work, and leaves the jobs for the next start. Destroy once the loop has run out. */
void jobs_suspend(struct jobs *jobs);
void jobs_destroy(struct jobs *jobs);

/* These return a job that lasts until the next jobs_advance, or for as long as the caller counts
 * itself in `references`; or else NULL. */
struct job *jobs_add(struct jobs *jobs, const struct submission *submission, struct error *error);
struct job *jobs_load(struct jobs *jobs, uint64_t id, struct error *error);
struct job *jobs_find(const struct jobs *jobs, uint64_t id); /* only if it is in memory */

struct round *jobs_find_round(const struct jobs *jobs, uint64_t id);
size_t jobs_count_unfinished(const struct jobs *jobs);

void jobs_tick(struct jobs *jobs);
void jobs_advance(struct jobs *jobs);

/* If the commit fails, so do the jobs that depend on it. */
bool jobs_commit(struct jobs *jobs, struct error *error);
