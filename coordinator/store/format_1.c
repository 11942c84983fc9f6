#include "coordinator/store/format_1.h"

#include "common/random.h"
#include "common/text.h"
#include "coordinator/store/format_1_result.h"
#include "coordinator/store/job_ids.h"
#include "coordinator/store/manifest.h"
#include "coordinator/store/schemas.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

enum {
    OLD_ROUND_LIMIT = 1000
};

enum old_state {
    OLD_QUEUED,
    OLD_RUNNING,
    OLD_DONE,
    OLD_FAILED,
    OLD_CANCELLED
};

enum old_result {
    OLD_NONE,
    OLD_STORED,
    OLD_FETCHED,
    OLD_DELETED
};

struct old_round {
    uint64_t id, fingerprint, prescan_checksum;
    int64_t number;
    struct plan_params params;
    double survey[12];
    uint32_t workers;
};

struct old_record {
    struct job_record kept; /* the fields that are still there */
    enum old_state state;
    enum old_result result;
    bool uploaded;
    struct old_round round;
};

static const struct schema old_layout_schema = SCHEMA(
    struct matrix_layout, FIELD_SIGNED(struct matrix_layout, rows),
    FIELD_SIGNED(struct matrix_layout, columns), FIELD_BOOL(struct matrix_layout, row_major));

static const struct schema old_request_schema =
    SCHEMA(struct job_request, FIELD_AT_MOST(struct job_request, operation, OPERATION_FACTOR),
           FIELD_AT_MOST(struct job_request, method, METHOD_BLOCK_RECURSIVE),
           FIELD_AT_MOST(struct job_request, split, SPLIT_GRID),
           FIELD_STRUCT_ARRAY(struct job_request, inputs, &old_layout_schema),
           FIELD_BOOL(struct job_request, same_input), FIELD_BOOL(struct job_request, symmetric),
           FIELD_BOOL(struct job_request, transpose_a), FIELD_BOOL(struct job_request, transpose_b),
           FIELD_BOOL(struct job_request, inverse_factors),
           FIELD_BOOL(struct job_request, diagonal), FIELD_DOUBLE(struct job_request, scale),
           FIELD_DOUBLE(struct job_request, shift), FIELD_SIGNED(struct job_request, block_size));

/* Its further fields were zero in every job that was stored, and so were left out. */
static const struct schema old_submission_schema =
    SCHEMA(struct submission, FIELD_UNSIGNED(struct submission, token),
           FIELD_STRUCT(struct submission, request, &old_request_schema),
           FIELD_TEXT(struct submission, name), FIELD_TEXT(struct submission, user),
           FIELD_AT_MOST(struct submission, metadata_size, INT64_MAX),
           FIELD_BOOL(struct submission, durable));

static const struct schema round_schema = SCHEMA(
    struct old_round, FIELD_UNSIGNED(struct old_round, id), FIELD_SIGNED(struct old_round, number),
    FIELD_STRUCT(struct old_round, params, &plan_params_schema),
    FIELD_UNSIGNED(struct old_round, fingerprint), FIELD_DOUBLE_ARRAY(struct old_round, survey),
    FIELD_UNSIGNED(struct old_round, prescan_checksum), FIELD_UNSIGNED(struct old_round, workers));

static const struct schema record_schema = SCHEMA(
    struct old_record, FIELD_STRUCT(struct old_record, kept.submission, &old_submission_schema),
    FIELD_AT_MOST(struct old_record, state, OLD_CANCELLED),
    FIELD_AT_MOST(struct old_record, result, OLD_DELETED),
    FIELD_STRUCT(struct old_record, kept.error, &answer_schema),
    FIELD_DOUBLE(struct old_record, kept.submitted_at),
    FIELD_DOUBLE(struct old_record, kept.ended_at),
    FIELD_DOUBLE(struct old_record, kept.fetched_at), FIELD_BOOL(struct old_record, uploaded),
    FIELD_UNSIGNED_ARRAY(struct old_record, kept.upload_checksums),
    FIELD_STRUCT(struct old_record, round, &round_schema),
    FIELD_UNSIGNED(struct old_record, kept.generation),
    FIELD_SIGNED(struct old_record, kept.result_bytes),
    FIELD_DOUBLE(struct old_record, kept.verdict.residual),
    FIELD_DOUBLE(struct old_record, kept.verdict.rcond),
    FIELD_DOUBLE(struct old_record, kept.verdict.log_abs_det),
    FIELD_DOUBLE(struct old_record, kept.verdict.det_sign),
    FIELD_DOUBLE(struct old_record, kept.verdict.digits),
    FIELD_STRUCT(struct old_record, kept.stats, &job_stats_schema));

static const char *const part_kinds[UPLOAD_PARTS] = {"input-a", "input-b", "looks"};

uint64_t format_1_job_of_file(const char *name)
{
    static const char *const kinds[] = {".input-a", ".input-b", ".looks",
                                        ".tasks",   ".survey-", ".results-"};
    char *kind;
    uint64_t id = strtoull(name, &kind, 10);
    for (size_t i = 0; id < INT64_MAX / 2 && i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i]);
        if (strncmp(kind, kinds[i], length) == 0 &&
            kind[length + strspn(kind + length, "0123456789")] == '\0')
            return id;
    }
    return 0;
}

struct migration {
    struct database *database;
    const char *directory;
    int64_t needed, found; /* jobs that must have files, and those that have any */
    int64_t kept;          /* jobs whose old files stay */
};

struct old_job {
    struct migration *migration;
    uint64_t id;
    bool readable; /* its record */
    struct old_record old;
    struct job_files *files; /* the new ones */
};

/* The caller frees it. `round` is 0 for a kind that has none. */
static char *old_path(const struct old_job *job, const char *kind, int64_t round)
{
    const char *directory = job->migration->directory;
    return round > 0 ? memory_format("%s/%" PRIu64 ".%s-%" PRId64, directory, job->id, kind, round)
                     : memory_format("%s/%" PRIu64 ".%s", directory, job->id, kind);
}

/* -1 if it is missing, and INT64_MAX if that cannot be told. */
static int64_t old_size(const struct old_job *job, const char *kind, int64_t round)
{
    char *path = old_path(job, kind, round);
    struct stat status;
    int64_t size = stat(path, &status) == 0 ? status.st_size : errno == ENOENT ? -1 : INT64_MAX;
    free(path);
    return size;
}

static bool has_old_matrix(const struct old_job *job)
{
    return old_size(job, part_kinds[0], 0) >= 0 ||
           old_size(job, "results", larger(job->old.round.number, 1)) >= 0;
}

/* An earlier migration went through, and the old database has been put back since. */
static bool is_migrated(const struct old_job *job)
{
    return !has_old_matrix(job) && !(job_files_lacks(job->files, FILE_INPUT_MANIFEST, 0) &&
                                     job_files_lacks(job->files, FILE_RESULT_MANIFEST, 0));
}

static bool query_failed(struct database *database, struct error *error)
{
    return error_set(error, STATUS_FAILED, "%s", sqlite3_errmsg(database_connection(database)));
}

/* Returns NULL on failure, which sqlite3_step then reports. */
static sqlite3_stmt *query(struct database *database, const char *sql)
{
    sqlite3_stmt *rows = NULL;
    sqlite3_prepare_v2(database_connection(database), sql, -1, &rows, NULL);
    return rows;
}

/* The columns beside a record repeat some of it, which is the only check that format 1 allows. */
static void read_record(struct old_job *job, sqlite3_stmt *row)
{
    uint64_t token = sqlite3_column_int64(row, 1);
    struct bytes record = {sqlite3_column_blob(row, 2), 0};
    record.size = sqlite3_column_bytes(row, 2);
    struct old_record *old = &job->old;
    struct error ignored;
    job->readable =
        codec_decode(record, &record_schema, old, &ignored) &&
        old->kept.submission.token == token && old->state == sqlite3_column_int64(row, 3) &&
        old->result == sqlite3_column_int64(row, 4) && old->round.number <= OLD_ROUND_LIMIT &&
        job_check(&old->kept.submission.request, &ignored);
    if (job->readable)
        return;
    codec_release(&record_schema, old);
    *old = (struct old_record){.kept.submission.token = token};
}

static bool for_each_job(struct migration *migration,
                         bool (*visit)(struct old_job *, struct error *), struct error *error)
{
    sqlite3_stmt *rows =
        query(migration->database, "SELECT id, token, record, state, result FROM jobs ORDER BY id");
    bool done = true;
    int code;
    while (done && (code = sqlite3_step(rows)) == SQLITE_ROW) {
        struct old_job job = {migration, .id = sqlite3_column_int64(rows, 0)};
        read_record(&job, rows);
        job.files =
            job_files_create(migration->directory, job.id, job.old.kept.submission.token, NULL);
        done = visit(&job, error);
        job_files_release(job.files);
        codec_release(&record_schema, &job.old);
    }
    done = done && (code == SQLITE_DONE || query_failed(migration->database, error));
    sqlite3_finalize(rows);
    return done;
}

/* Adds the file to `*made`, unless it is missing. Not every file system has hard links. */
static bool adopt_file(const struct old_job *job, const char *kind, enum job_file file,
                       file_set *made, struct error *error)
{
    char *from = old_path(job, kind, 0), *to = job_files_path(job->files, file);
    uv_fs_t copy = {0};
    int failure = link(from, to) == 0 ? 0 : uv_fs_copyfile(NULL, &copy, from, to, 0, NULL);
    uv_fs_req_cleanup(&copy);
    bool done = failure == 0 || failure == UV_ENOENT ||
                error_set(error, STATUS_FAILED, "cannot copy %s: %s", from, strerror(-failure));
    *made |= failure == 0 ? FILE_BIT(file) : 0;
    free(from);
    free(to);
    return done;
}

static bool convert_result(const struct old_job *job, struct job_record *record, bool *sound,
                           struct error *error)
{
    char *path = old_path(job, "results", job->old.round.number);
    bool done = format_1_convert_result(database_connection(job->migration->database), path,
                                        job->files, record, sound, error);
    free(path);
    return done;
}

static void sum_tasks(const struct old_job *job, struct job_record *record)
{
    struct timeline_task tasks[1024];
    int64_t done = 0;
    for (int64_t count; (count = smaller(COUNT_OF(tasks), record->stats.tasks_stored - done)) > 0;
         done += count) {
        if (!job_files_read(job->files, FILE_TASKS, done * (int64_t)sizeof *tasks, tasks,
                            count * (int64_t)sizeof *tasks, &(struct error){0}))
            break;
        record->tasks_checksum += job_record_sum_tasks(record, done, tasks, count);
    }
    record->stats.tasks_stored = done;
}

static enum job_phase phase_of(const struct old_record *old)
{
    if (old->state < OLD_DONE)
        return old->uploaded ? JOB_ACCEPTED : JOB_UPLOADING;
    if (old->state != OLD_DONE)
        return old->state == OLD_FAILED ? JOB_FAILED : JOB_CANCELLED;
    return old->result == OLD_STORED    ? JOB_DONE
           : old->result == OLD_FETCHED ? JOB_FETCHED
                                        : JOB_EXPIRED;
}

/* Only those that can be made again. */
static bool remove_new_files(struct old_job *job, struct error *error)
{
    file_set files = (has_old_matrix(job) ? FILES_ALL & ~FILE_BIT(FILE_TASKS) : 0) |
                     (old_size(job, "tasks", 0) >= 0 ? FILE_BIT(FILE_TASKS) : 0);
    return job_files_delete(job->files, files, error);
}

static bool convert_job(struct old_job *job, struct error *error)
{
    /* The job is then restored from its manifest. */
    if (is_migrated(job))
        return true;
    struct job_record record = job->old.kept;
    record.id = job->id;
    record.phase = phase_of(&job->old);
    record.attempt.number = job->old.round.number;
    record.attempt.params = job->old.round.params;
    record.generation = random_mix(record.generation, STORE_FORMAT) | 1;
    record.result_bytes = 0;
    record.has_verdict = job->readable;
    bool has_result = job_phase_has_result(record.phase), sound = job->readable;
    file_set wanted = record.phase == JOB_ACCEPTED ? FILES_OF_UPLOAD
                      : has_result                 ? FILE_BIT(FILE_METADATA)
                                                   : 0;
    job->migration->needed += wanted != 0;
    job->migration->found += has_old_matrix(job) || old_size(job, "tasks", 0) >= 0;
    file_set made = 0;
    bool done = remove_new_files(job, error) && adopt_file(job, "tasks", FILE_TASKS, &made, error);
    for (int part = 0; done && part < UPLOAD_PARTS; part++)
        if (wanted & job_record_inputs(&record) & FILE_BIT(part))
            done = adopt_file(job, part_kinds[part], part, &made, error);
    sum_tasks(job, &record);
    sound &= has_result || (wanted & job_record_inputs(&record) & ~made) == 0;
    done = done && (!has_result || convert_result(job, &record, &sound, error));
    if (done && !sound) {
        record.phase = JOB_DAMAGED;
        error_format(
            &record.error, STATUS_FAILED,
            "its %s was damaged or missing at the upgrade; submit the job again. The files "
            "%s/%" PRIu64 ".* stay until you delete them",
            !job->readable ? "record"
            : has_result   ? "result"
                           : "input",
            job->migration->directory, job->id);
    } else if (done && wanted != 0) {
        enum job_file manifest = has_result ? FILE_RESULT_MANIFEST : FILE_INPUT_MANIFEST;
        made |= FILE_BIT(manifest) | (has_result ? job_record_outputs(&record) : 0);
        done = manifest_write(job->files, manifest, &record, error) &&
               job_files_flush(job->files, made, error);
    }
    database_put(job->migration->database, (struct entry_key){job->id, ENTRY_RECORD, 0},
                 &job_record_schema, &record);
    return done;
}

static bool convert_counter(struct database *database, struct error *error)
{
    sqlite3_stmt *row = query(database, "SELECT last_job, boot, started FROM coordinator");
    bool found = sqlite3_step(row) == SQLITE_ROW || query_failed(database, error);
    if (found && sqlite3_column_int64(row, 2) != 0) {
        struct id_counter counter = {.last = sqlite3_column_int64(row, 0)};
        const unsigned char *boot = sqlite3_column_text(row, 1);
        text_copy(counter.boot, sizeof counter.boot, boot != NULL ? (const char *)boot : "");
        id_counter_put(database, &counter);
    }
    sqlite3_finalize(row);
    return found;
}

bool format_1_migrate(struct database *database, const char *jobs_path, const struct log *log,
                      struct error *error)
{
    log_info(log, "migrating the state directory from format 1 to format %d", STORE_FORMAT);
    if (!database_check(database, error))
        return false;
    struct migration migration = {database, .directory = jobs_path};
    bool converted = convert_counter(database, error) &&
                     for_each_job(&migration, convert_job, error) &&
                     job_files_flush_path(jobs_path, error);
    if (converted && migration.needed > 0 && migration.found == 0)
        return error_set(error, STATUS_FAILED,
                         "it lists jobs of which %s has no file. Put their files back, or move "
                         "the database away to start without them",
                         jobs_path);
    /* A commit that reports failure may have happened all the same, so its files must stay. */
    if (!converted)
        for_each_job(&migration, remove_new_files, &(struct error){0});
    database_require_flush(database);
    return (converted && database_commit(database, error)) ||
           error_set(error, STATUS_FAILED,
                     "the migration from format 1 failed (%s). Nothing is lost, and the next start "
                     "tries again. If the disk is full, make room for a second copy of the stored "
                     "results",
                     error->message);
}

static void remove_old_file(const struct old_job *job, const char *kind, int64_t round)
{
    char *path = old_path(job, kind, round);
    unlink(path);
    free(path);
}

static void take_record(void *context, struct entry_key key, struct bytes value)
{
    if (key.kind == ENTRY_RECORD)
        codec_decode(value, &job_record_schema, context, &(struct error){0});
}

static bool is_verified(const struct old_job *job, const struct job_record *record, file_set files)
{
    file_set damaged;
    _Atomic bool stop = false;
    return manifest_verify(job->files, record, files, &stop, &damaged, &(struct error){0}) &&
           damaged == 0;
}

/* Whether the old files hold nothing that the new ones lack. The old record may be out of date. */
static bool is_superseded(const struct old_job *job, const struct job_record *record)
{
    if (job_phase_has_result(record->phase))
        return is_verified(job, record,
                           job_record_outputs(record) | FILE_BIT(FILE_RESULT_MANIFEST) |
                               (job_record_inputs(record) & FILE_BIT(FILE_METADATA)));
    if (record->phase == JOB_ACCEPTED)
        return is_verified(job, record, job_record_inputs(record) | FILE_BIT(FILE_INPUT_MANIFEST));
    bool is_partial = false;
    for (int part = 0; part < UPLOAD_PARTS; part++) {
        int64_t size = submission_part_size(&record->submission, part);
        is_partial |= size > 0 && old_size(job, part_kinds[part], 0) < size;
    }
    return record->phase == JOB_UPLOADING && is_partial && old_size(job, "results", 1) <= 0;
}

static bool remove_old_files(struct old_job *job, struct error *error)
{
    struct job_record record = {0};
    bool read =
        database_scan(job->migration->database, job->id, job->id, take_record, &record, error);
    bool known = read && record.id == job->id && job->readable;
    if (known && (!has_old_matrix(job) || is_superseded(job, &record))) {
        /* The files by which has_old_matrix goes are the last, in case this is interrupted. */
        if (!job_files_lacks(job->files, FILE_TASKS, 0))
            remove_old_file(job, "tasks", 0);
        for (int64_t round = 1; round <= job->old.round.number; round++)
            remove_old_file(job, "survey", round);
        for (int part = UPLOAD_PARTS; has_old_matrix(job) && part-- > 0;)
            if (job_record_inputs(&record) & FILE_BIT(part))
                remove_old_file(job, part_kinds[part], 0);
        for (int64_t round = 1; round <= job->old.round.number; round++)
            remove_old_file(job, "results", round);
    }
    job->migration->kept += has_old_matrix(job);
    codec_release(&job_record_schema, &record);
    return read;
}

void format_1_clean_up(struct database *database, const char *jobs_path)
{
    struct error ignored;
    struct migration migration = {database, .directory = jobs_path};
    sqlite3 *connection = database_connection(database);
    if (for_each_job(&migration, remove_old_files, &ignored) && migration.kept == 0 &&
        job_files_flush_path(jobs_path, &ignored) &&
        sqlite3_exec(connection,
                     "BEGIN; DROP TABLE jobs; DROP TABLE blocks; DROP TABLE acceptances;"
                     "DROP TABLE coordinator; COMMIT",
                     NULL, NULL, NULL) != SQLITE_OK)
        sqlite3_exec(connection, "ROLLBACK", NULL, NULL, NULL);
}
