#include "coordinator/job_store.h"

#include <inttypes.h>
#include <stdlib.h>

_Static_assert(JOB_STORE_FORMAT == 1, "the definitions below are those of another format");

/* Beside `record`, `jobs` repeats the fields that are searched. */
static const char *const definitions[] = {
    "CREATE TABLE coordinator (last_job INTEGER NOT NULL, started INTEGER NOT NULL, boot BLOB)",
    "INSERT INTO coordinator VALUES (0, 0, NULL)",
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, token INTEGER, state INTEGER, result INTEGER,"
    " fetched_at REAL, result_bytes INTEGER, record BLOB)",
    "CREATE INDEX jobs_by_token ON jobs (token)",
    "CREATE INDEX jobs_by_state ON jobs (result, fetched_at, state, result_bytes)",
    "CREATE TABLE acceptances (job INTEGER, chain INTEGER, version INTEGER, outcome BLOB,"
    " PRIMARY KEY (job, chain)) WITHOUT ROWID",
    "CREATE TABLE blocks (sequence INTEGER PRIMARY KEY, job INTEGER, block INTEGER,"
    " version INTEGER, output INTEGER, first_row INTEGER, lines INTEGER, length INTEGER,"
    " stride INTEGER, position INTEGER, checksum INTEGER, UNIQUE (job, block))",
    "PRAGMA user_version = 1",
};

#define WRITE(store, ...) database_write(store, database_query(store, __VA_ARGS__))
#define NUMBER(store, ...) database_number(store, database_query(store, __VA_ARGS__))

static bool prepare_tables(struct database *store, struct bytes boot, struct error *error)
{
    int64_t format = NUMBER(store, "PRAGMA user_version", "");
    if (format > JOB_STORE_FORMAT)
        return error_set(error, STATUS_FAILED,
                         "it has format %" PRId64 ", newer than this release's format %d; use a "
                         "newer invgrid-coordinator, or another --state-dir",
                         format, JOB_STORE_FORMAT);
    for (size_t i = 0; format == 0 && i < COUNT_OF(definitions); i++)
        WRITE(store, definitions[i], "");
    /* If the machine went down under a coordinator, the end of the log may be lost, with ids that
     * clients still hold. It had fewer jobs than pages. */
    WRITE(store, "UPDATE coordinator SET last_job = last_job + ? WHERE boot <> ?", "ib",
          (int64_t)DATABASE_LOG_PAGES, boot);
    WRITE(store, "UPDATE coordinator SET boot = ?", "b", boot);
    return database_commit(store, error);
}

struct database *job_store_open(const char *path, struct bytes boot, struct error *error)
{
    struct database *store = database_open(path, error);
    if (store != NULL && prepare_tables(store, boot, error))
        return store;
    if (store != NULL)
        database_close(store);
    error_prefix(error, "cannot use %s", path != NULL ? path : "a database in memory");
    return NULL;
}

void job_store_close(struct database *store)
{
    struct error ignored;
    WRITE(store, "UPDATE coordinator SET boot = NULL", "");
    database_commit(store, &ignored);
    database_close(store);
}

bool job_store_is_new(struct database *store)
{
    return NUMBER(store, "SELECT started = 0 FROM coordinator", "");
}

void job_store_mark_started(struct database *store)
{
    WRITE(store, "UPDATE coordinator SET started = 1", "");
}

uint64_t job_store_next_id(struct database *store)
{
    WRITE(store, "UPDATE coordinator SET last_job = last_job + 1", "");
    return NUMBER(store, "SELECT last_job FROM coordinator", "");
}

void job_store_save(struct database *store, const struct job_record *record)
{
    codec_buffer buffer = {0};
    codec_encode(&buffer, &job_record_schema, record);
    WRITE(store,
          "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE SET"
          " state = ?3, result = ?4, fetched_at = ?5, result_bytes = ?6, record = ?7",
          "iiiidib", record->id, record->submission.token, (int64_t)record->state,
          (int64_t)record->result, record->fetched_at, record->result_bytes,
          (struct bytes){buffer.items, buffer.count});
    free(buffer.items);
}

void job_store_delete(struct database *store, uint64_t job)
{
    WRITE(store, "DELETE FROM jobs WHERE id = ?", "i", job);
    job_store_clear_acceptances(store, job);
    job_store_clear_blocks(store, job);
}

bool job_store_load(struct database *store, uint64_t job, struct job_record *record,
                    struct error *error)
{
    bool loaded = error_set(error, STATUS_BAD_INPUT,
                            "there is no job %" PRIu64 "; `invctl status` lists the jobs", job);
    sqlite3_stmt *rows = database_query(store, "SELECT record FROM jobs WHERE id = ?", "i", job);
    while (database_next(store, rows))
        loaded = codec_decode(database_bytes(rows, 0), &job_record_schema, record, error) ||
                 error_set(error, STATUS_FAILED,
                           "the record of job %" PRIu64 " is damaged; submit the job again", job);
    record->id = job;
    record->judged = record->verdict.digits != 0 || record->verdict.residual != 0;
    return loaded;
}

bool job_store_has(struct database *store, uint64_t job)
{
    return NUMBER(store, "SELECT 1 FROM jobs WHERE id = ?", "i", job);
}

uint64_t job_store_find_token(struct database *store, uint64_t token)
{
    return NUMBER(store, "SELECT id FROM jobs WHERE token = ?", "i", token);
}

_Static_assert(JOB_DONE == 2 && RESULT_NONE == 0 && RESULT_STORED == 1 && RESULT_FETCHED == 2 &&
                   RESULT_DELETED == 3,
               "the queries below spell these values out");

static sqlite3_stmt *query_list(struct database *store, enum job_list list, double time)
{
    switch (list) {
    case LIST_UNFINISHED:
        return database_query(store, "SELECT id FROM jobs WHERE state < 2 ORDER BY id", "");
    case LIST_STATUS:
        return database_query(
            store,
            "SELECT id FROM (SELECT id FROM jobs WHERE result = 1 OR (result = 0 AND state < 2)"
            " ORDER BY state < 2 DESC, id DESC LIMIT ?) UNION SELECT id FROM (SELECT id FROM jobs"
            " WHERE state >= 2 AND result <> 1 ORDER BY id DESC LIMIT ?) ORDER BY id",
            "ii", (int64_t)JOB_STORE_LISTED_OPEN, (int64_t)JOB_STORE_LISTED_PAST);
    case LIST_FETCHED:
        return database_query(store,
                              "SELECT id FROM jobs WHERE result = 2 AND fetched_at < ?"
                              " ORDER BY fetched_at LIMIT 100",
                              "d", time);
    default:
        return database_query(store,
                              "SELECT id FROM jobs WHERE result IN (0, 3) AND state >= 2"
                              " ORDER BY id DESC LIMIT 100 OFFSET ?",
                              "i", (int64_t)JOB_STORE_HISTORY);
    }
}

job_ids job_store_list(struct database *store, enum job_list list, double time)
{
    job_ids ids = {0};
    for (sqlite3_stmt *rows = query_list(store, list, time); database_next(store, rows);)
        *ARRAY_PUSH(&ids) = sqlite3_column_int64(rows, 0);
    return ids;
}

void job_store_count(struct database *store, int64_t counts[JOB_STATE_COUNT])
{
    for (int64_t state = 0; state < JOB_STATE_COUNT; state++)
        counts[state] = NUMBER(store, "SELECT count(*) FROM jobs WHERE state = ?", "i", state);
}

int64_t job_store_result_bytes(struct database *store, enum result_state state)
{
    return NUMBER(store, "SELECT sum(result_bytes) FROM jobs WHERE result = ?", "i",
                  (int64_t)state);
}

void job_store_accept(struct database *store, uint64_t job, const struct acceptance *acceptance)
{
    int64_t chain = acceptance->chain;
    if (acceptance->version == 0) {
        WRITE(store, "DELETE FROM acceptances WHERE job = ? AND chain = ?", "ii", job, chain);
        return;
    }
    codec_buffer buffer = {0};
    codec_encode(&buffer, &outcome_schema, &acceptance->outcome);
    WRITE(store, "INSERT OR REPLACE INTO acceptances VALUES (?, ?, ?, ?)", "iiib", job, chain,
          acceptance->version, (struct bytes){buffer.items, buffer.count});
    free(buffer.items);
}

acceptances job_store_acceptances(struct database *store, uint64_t job)
{
    acceptances list = {0};
    sqlite3_stmt *rows = database_query(
        store, "SELECT chain, version, outcome FROM acceptances WHERE job = ? ORDER BY chain", "i",
        job);
    while (database_next(store, rows)) {
        struct acceptance acceptance = {.chain = sqlite3_column_int64(rows, 0),
                                        .version = sqlite3_column_int64(rows, 1)};
        struct error ignored;
        if (codec_decode(database_bytes(rows, 2), &outcome_schema, &acceptance.outcome, &ignored))
            *ARRAY_PUSH(&list) = acceptance;
    }
    return list;
}

void job_store_clear_acceptances(struct database *store, uint64_t job)
{
    WRITE(store, "DELETE FROM acceptances WHERE job = ?", "i", job);
}

void job_store_add_block(struct database *store, uint64_t job, const struct stored_block *block)
{
    WRITE(store, "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", "iiiiiiiiii",
          job, (int64_t)block->index, block->version, (int64_t)block->output, block->first_row,
          block->shape.lines, block->shape.length, block->shape.stride, block->offset,
          block->checksum);
}

void job_store_remove_block(struct database *store, uint64_t job, uint32_t index)
{
    WRITE(store, "DELETE FROM blocks WHERE job = ? AND block = ?", "ii", job, (int64_t)index);
}

stored_blocks job_store_blocks(struct database *store, uint64_t job)
{
    stored_blocks list = {0};
    sqlite3_stmt *rows =
        database_query(store,
                       "SELECT block, version, output, first_row, lines, length, stride, position,"
                       " checksum FROM blocks WHERE job = ? ORDER BY sequence",
                       "i", job);
    while (database_next(store, rows)) {
        int64_t row[9];
        for (size_t i = 0; i < COUNT_OF(row); i++)
            row[i] = sqlite3_column_int64(rows, (int)i);
        *ARRAY_PUSH(&list) = (struct stored_block){
            row[0], row[1], row[2], row[3], {row[4], row[5], row[6]}, row[7], row[8]};
    }
    return list;
}

void job_store_clear_blocks(struct database *store, uint64_t job)
{
    WRITE(store, "DELETE FROM blocks WHERE job = ?", "i", job);
}
