/* All that is stored of a job, apart from its files, acceptances and table of result blocks. */
#pragma once

#include "coordinator/ledger.h"
#include "coordinator/plan/planner.h"

/* The values of both enums are stored. */
enum job_state {
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_DONE,
    JOB_FAILED,
    JOB_CANCELLED,
    JOB_STATE_COUNT
};

enum result_state {
    RESULT_NONE,
    RESULT_STORED,
    RESULT_FETCHED,
    RESULT_DELETED
};

extern const char *const job_state_names[], *const result_state_names[];

struct round_record {
    uint64_t id;    /* the scheduler's name for it; 0 if the job has no round now */
    int64_t number; /* from 1 */
    struct recipe recipe;
    uint64_t fingerprint; /* of the plan, once it is built */
    struct survey survey;
    uint64_t survey_checksum; /* of the survey file; 0 until that is written */
    uint32_t workers;         /* how many to expect back after a restart */
};

struct job_record {
    uint64_t id;
    struct submission submission;
    enum job_state state;
    enum result_state result;
    struct error error;
    double submitted_at, ended_at, fetched_at; /* seconds since 1970 */
    bool uploaded;
    uint64_t checksums[UPLOAD_PARTS]; /* of each part as one block */
    struct round_record round;
    uint64_t edition; /* see struct result_position */
    int64_t result_bytes;
    bool judged;
    struct verdict verdict;
    struct ledger ledger;
};

/* Release a record with codec_release. */
extern const struct schema job_record_schema;

/* A result block in the job's results file. It can be delivered without the plan. */
struct stored_block {
    uint32_t index; /* in the plan */
    uint64_t version;
    uint32_t output;
    int64_t first_row;
    struct shape shape;
    int64_t offset;
    uint64_t checksum;
};

typedef ARRAY(struct stored_block) stored_blocks;

static inline bool job_record_ended(const struct job_record *record)
{
    return record->state >= JOB_DONE;
}
