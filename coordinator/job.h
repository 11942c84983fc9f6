/* A user's job while it is in memory: its record, its files and its way from upload to end. Every
 * unfinished job is in memory; an ended one only while something refers to it. */
#pragma once

#include "coordinator/coordinator.h"
#include "coordinator/job_file.h"

/* How much of a detached job would outlast a loss of power. */
enum durability {
    DURABLE_NOTHING,
    DURABLE_INPUT,
    DURABLE_RESULT,
    DURABLE_END,
};

struct job {
    struct job_record record;
    struct coordinator *coordinator;
    int references;

    struct job_file *parts[UPLOAD_PARTS]; /* NULL for an empty part, and for a deleted one */
    struct job_file *survey, *results;    /* of the latest round */
    struct job_file *tasks;
    stored_blocks blocks;

    /* Bytes of each part that have come in, and those of them that are in its file. */
    int64_t received[UPLOAD_PARTS], written[UPLOAD_PARTS];
    struct visit *uploader;
    double uploader_left_at;
    /* The inputs have lain on disk for a while, so they must match their checksums before use. */
    bool input_doubted;

    struct round *round;
    const char *obstacle; /* why it has no round */
    bool judged;          /* its result is good, and it ends once that is durable enough */
    enum durability durable;
    bool flushing, forgotten;

    ARRAY(struct timeline_task) unwritten_tasks;
    int64_t tasks_queued;
    bool tasks_lost;

    double saved_at;
    bool changed;     /* the record is to be saved before long */
    bool uncommitted; /* it was saved since the last commit */
    bool at_stake;    /* the job cannot go on unless the next commit succeeds */
};

/* Takes over the record, and opens the files that it keeps. */
struct job *job_create(struct coordinator *coordinator, const struct job_record *record);
void job_destroy(struct job *job);

/* Whether a job with this record has made jobs/ID.KIND, and whether it still has a use for it. */
bool job_made_file(const struct job_record *record, const char *kind);
bool job_keeps_file(const struct job_record *record, const char *kind);

/* Seconds since it was submitted. */
double job_age(const struct job *job);

void job_save(struct job *job);

/* Takes over the next chunk of the upload, which came from malloc. */
void job_receive(struct job *job, int part, void *chunk, int64_t size, uint64_t checksum);
int64_t job_upload_backlog(const struct job *job);
double job_uploaded_share(const struct job *job);

/* Replaces the survey and results files by empty ones for the record's round. */
void job_renew_files(struct job *job);

void job_discard_results(struct job *job);
void job_add_block(struct job *job, const struct stored_block *block);

/* Begins a new edition. */
void job_remove_block(struct job *job, uint32_t index);

void job_add_task(struct job *job, struct timeline_task task);
void job_write_tasks(struct job *job);

/* News for the job's timeline, the log and `invctl status`. */
void job_note(struct job *job, const char *text);

/* Brings the record's progress up to date, and returns what the job waits for, or NULL. */
const char *job_observe(struct job *job);

/* Ends it as failed or, with STATUS_CANCELLED, as cancelled. A job that was done loses its result.
 */
void job_fail(struct job *job, const struct error *error);
void job_fail_on_disk(struct job *job, const char *what, const struct error *cause);

/* Takes the steps towards the end that had to wait for a commit or a flush. */
void job_conclude(struct job *job);

void job_delete_result(struct job *job);

/* Deletes an ended job. */
void job_forget(struct job *job);
