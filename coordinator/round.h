/* One round of a job: it is planned, offered to the scheduler, surveyed, run and judged. */
#pragma once

#include "coordinator/job.h"
#include "coordinator/jobs/admission.h"

enum {
    /* A job that needs more rounds than this for its verdict, or to mend damage, fails. */
    ROUND_LIMIT = 16
};

/* Where a result block belongs in the results file, and the version that is there, or 0. */
struct result_slot {
    int64_t offset;
    uint64_t version;
};

struct round {
    uint64_t id;
    struct job *job;
    struct reservation reservation;
    bool resumed, offered;
    bool planned;         /* from then on, the next two are there */
    struct error verdict; /* while round_reject checks the input */
    struct plan plan;
    struct result_slot *slots; /* one for each block of the plan */
    bool surveyed, survey_told;
    struct groundwork *groundwork; /* under way */
};

/* Makes the job's next round, in place of any that it has. */
void round_begin(struct job *job, const struct recipe *recipe);

/* The same, with a note of the reason. It fails the job instead after ROUND_LIMIT rounds. */
void round_start_over(struct job *job, const struct recipe *recipe, const char *reason);

/* Makes the round that the job's record describes, after a restart. */
void round_resume(struct job *job);

/* Stops it and takes it from its job. The pointer is dead. */
void round_abandon(struct round *round);

void round_advance(struct round *round);

/* Carries out an action that is about a job, or is a note. */
void round_act(struct coordinator *coordinator, const struct action *action);

/* Updates the job's progress, and returns what the round waits for, or NULL. */
const char *round_observe(struct round *round);

/* More of the files that source blocks come from has been written. */
void round_supply(struct round *round);

/* `from` and `to` are workers' numbers, or HOME. */
void round_count_traffic(struct round *round, uint32_t from, uint32_t to, int64_t bytes);

/* Completes an ORDER_READ or ORDER_WRITE. */
void round_locate_lent_file(const struct round *round, struct order_message *message);

void round_store_result(struct round *round, struct block_name name, uint64_t checksum);
void round_drop_result(struct round *round, uint32_t index);

/* A stored block of an unfinished job failed its checksum: it is computed again. */
void round_mend(struct job *job, const struct stored_block *block);

/* Fails the job with this verdict, unless the fault turns out to be a damaged input. */
void round_reject(struct round *round, const struct error *verdict);
