/* The tables of the state directory's database. Writes take effect with database_commit, and reads
 * see them before that. */
#pragma once

#include "coordinator/database.h"
#include "coordinator/job_record.h"

enum {
    JOB_STORE_FORMAT = 1,
    /* The most jobs of each kind that job_store_list gives for a status. */
    JOB_STORE_LISTED_OPEN = 1000,
    JOB_STORE_LISTED_PAST = 20,
    /* Ended jobs without a result are remembered until there are this many newer ones. */
    JOB_STORE_HISTORY = 10000
};

typedef ARRAY(uint64_t) job_ids;
typedef ARRAY(struct acceptance) acceptances;

enum job_list {
    LIST_UNFINISHED,
    LIST_STATUS,
    LIST_FETCHED, /* up to 100 whose results were fetched before `time`, the earliest first */
    LIST_BEYOND_HISTORY,
};

/* `path` may be NULL. `boot` tells this boot of the machine from others. Refuses a newer format,
 * without touching it. Returns NULL on failure. */
struct database *job_store_open(const char *path, struct bytes boot, struct error *error);
void job_store_close(struct database *store);

/* Whether the store has never been started for good, and the record that it now has been. */
bool job_store_is_new(struct database *store);
void job_store_mark_started(struct database *store);

/* An id that no job has had. */
uint64_t job_store_next_id(struct database *store);

void job_store_save(struct database *store, const struct job_record *record);
void job_store_delete(struct database *store, uint64_t job);

/* An unknown job is STATUS_BAD_INPUT. */
bool job_store_load(struct database *store, uint64_t job, struct job_record *record,
                    struct error *error);
bool job_store_has(struct database *store, uint64_t job);

/* 0 if no job has the token. */
uint64_t job_store_find_token(struct database *store, uint64_t token);

/* In rising order, unless the list says otherwise. The caller frees the items. */
job_ids job_store_list(struct database *store, enum job_list list, double time);
void job_store_count(struct database *store, int64_t counts[JOB_STATE_COUNT]);

/* The bytes of all results in that state. */
int64_t job_store_result_bytes(struct database *store, enum result_state state);

/* A version of 0 deletes the chain's acceptance. */
void job_store_accept(struct database *store, uint64_t job, const struct acceptance *acceptance);
acceptances job_store_acceptances(struct database *store, uint64_t job);
void job_store_clear_acceptances(struct database *store, uint64_t job);

/* Blocks are listed in the order in which they were added. */
void job_store_add_block(struct database *store, uint64_t job, const struct stored_block *block);
void job_store_remove_block(struct database *store, uint64_t job, uint32_t index);
stored_blocks job_store_blocks(struct database *store, uint64_t job);
void job_store_clear_blocks(struct database *store, uint64_t job);
