#include "coordinator/store/format_1.h"

#include "common/file.h"
#include "common/random.h"
#include "common/text.h"
#include "coordinator/plan/schemas.h"
#include "coordinator/store/job_ids.h"
#include "coordinator/store/manifest.h"
#include "coordinator/store/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
    uint64_t id, fingerprint, survey_checksum;
    int64_t number;
    struct recipe recipe;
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

static const struct schema round_schema = SCHEMA(
    struct old_round, FIELD_UNSIGNED(struct old_round, id), FIELD_SIGNED(struct old_round, number),
    FIELD_STRUCT(struct old_round, recipe, &recipe_schema),
    FIELD_UNSIGNED(struct old_round, fingerprint), FIELD_DOUBLE_ARRAY(struct old_round, survey),
    FIELD_UNSIGNED(struct old_round, survey_checksum), FIELD_UNSIGNED(struct old_round, workers));

static const struct schema record_schema = SCHEMA(
    struct old_record, FIELD_STRUCT(struct old_record, kept.submission, &submission_schema),
    FIELD_AT_MOST(struct old_record, state, OLD_CANCELLED),
    FIELD_AT_MOST(struct old_record, result, OLD_DELETED),
    FIELD_STRUCT(struct old_record, kept.error, &answer_schema),
    FIELD_DOUBLE(struct old_record, kept.submitted_at),
    FIELD_DOUBLE(struct old_record, kept.ended_at),
    FIELD_DOUBLE(struct old_record, kept.fetched_at), FIELD_BOOL(struct old_record, uploaded),
    FIELD_UNSIGNED_ARRAY(struct old_record, kept.upload_checksums),
    FIELD_STRUCT(struct old_record, round, &round_schema),
    FIELD_UNSIGNED(struct old_record, kept.edition),
    FIELD_SIGNED(struct old_record, kept.result_bytes),
    FIELD_DOUBLE(struct old_record, kept.verdict.residual),
    FIELD_DOUBLE(struct old_record, kept.verdict.rcond),
    FIELD_DOUBLE(struct old_record, kept.verdict.log_abs_det),
    FIELD_DOUBLE(struct old_record, kept.verdict.det_sign),
    FIELD_DOUBLE(struct old_record, kept.verdict.digits),
    FIELD_STRUCT(struct old_record, kept.ledger, &ledger_schema));

static const char *const part_kinds[UPLOAD_PARTS] = {"input-a", "input-b", "looks"};

uint64_t format_1_job_of_file(const char *name)
{
    static const char *const starts[] = {".input-", ".looks", ".tasks", ".survey-", ".results-"};
    char *kind;
    uint64_t id = strtoull(name, &kind, 10);
    for (size_t i = 0; id < INT64_MAX / 2 && i < COUNT_OF(starts); i++)
        if (strncmp(kind, starts[i], strlen(starts[i])) == 0)
            return id;
    return 0;
}

struct old_job {
    struct database *database;
    const char *directory;
    uint64_t id;
    bool readable; /* its record */
    struct old_record old;
    struct job_files *files; /* the new ones */
};

/* The caller frees it. `round` is 0 for a kind that has none. */
static char *old_path(const struct old_job *job, const char *kind, int64_t round)
{
    return round > 0
               ? memory_format("%s/%" PRIu64 ".%s-%" PRId64, job->directory, job->id, kind, round)
               : memory_format("%s/%" PRIu64 ".%s", job->directory, job->id, kind);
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

static bool for_each_job(struct database *database, const char *directory,
                         bool (*visit)(struct old_job *, struct error *), struct error *error)
{
    sqlite3_stmt *rows = query(database, "SELECT id, token, record FROM jobs ORDER BY id");
    bool done = true;
    int code;
    while (done && (code = sqlite3_step(rows)) == SQLITE_ROW) {
        struct old_job job = {database, directory, .id = sqlite3_column_int64(rows, 0)};
        uint64_t token = sqlite3_column_int64(rows, 1);
        struct bytes record = {sqlite3_column_blob(rows, 2), 0};
        record.size = sqlite3_column_bytes(rows, 2);
        job.readable = codec_decode(record, &record_schema, &job.old, &(struct error){0});
        if (!job.readable || job.old.kept.submission.token != token ||
            !job_check(&job.old.kept.submission.request, &(struct error){0})) {
            codec_release(&record_schema, &job.old);
            job.readable = false;
            job.old = (struct old_record){.kept.submission.token = token};
        }
        job.files = job_files_create(directory, job.id, token, NULL);
        done = visit(&job, error);
        job_files_release(job.files);
        codec_release(&record_schema, &job.old);
    }
    done = done && (code == SQLITE_DONE || query_failed(database, error));
    sqlite3_finalize(rows);
    return done;
}

/* Adds the file to `*linked`, unless it is missing. */
static bool link_file(const struct old_job *job, const char *kind, enum job_file file,
                      file_set *linked, struct error *error)
{
    char *from = old_path(job, kind, 0), *to = job_files_path(job->files, file);
    bool made = link(from, to) == 0;
    bool done = made || errno == ENOENT ||
                error_set(error, STATUS_FAILED, "cannot link %s: %s", from, strerror(errno));
    *linked |= made ? FILE_BIT(file) : 0;
    free(from);
    free(to);
    return done;
}

/* Old blocks lie in one file as the workers sent them. `*sound` falls if this one is damaged. */
static bool convert_block(const struct old_job *job, int descriptor, sqlite3_stmt *row,
                          struct job_record *record, bool *sound, struct error *error)
{
    int64_t output = sqlite3_column_int64(row, 0), position = sqlite3_column_int64(row, 5);
    struct shape shape = {sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3),
                          sqlite3_column_int64(row, 4)};
    struct stat status;
    *sound = output >= 0 && output < JOB_OUTPUTS &&
             job_record_outputs(record) & FILE_BIT(FILE_RESULT + output) && shape.lines >= 0 &&
             shape.lines <= SHAPE_EXTENT_LIMIT && shape.stride > 0 &&
             shape.stride <= SHAPE_EXTENT_LIMIT && fstat(descriptor, &status) == 0 &&
             position >= 0 && position <= status.st_size - shape_bytes(shape);
    if (!*sound)
        return true;
    struct block_intake intake =
        result_file_intake(result_file_of(job->files, &record->submission, (int)output), shape,
                           sqlite3_column_int64(row, 1));
    char *chunk = memory_allocate_raw(CHUNK_SIZE);
    int64_t size = shape_bytes(shape);
    bool done = true;
    /* It is read twice, so that nothing of a damaged block is acted on. */
    for (int pass = 0; pass < 2 && *sound; pass++) {
        uint64_t checksum = 0;
        for (int64_t at = 0; done && at < size; at += CHUNK_SIZE) {
            int64_t count = smaller(CHUNK_SIZE, size - at);
            done = file_read_at(descriptor, chunk, count, position + at, error) &&
                   (pass == 0 || result_file_put(&intake, chunk, count, error));
            checksum = checksum_extend(checksum, chunk, count);
        }
        *sound = size == 0 || checksum == (uint64_t)sqlite3_column_int64(row, 6);
    }
    record->result_checksums[output] += intake.block.checksum;
    record->result_bytes += result_block_bytes(&intake.block);
    free(intake.block.columns.items);
    free(chunk);
    return done;
}

static bool convert_result(const struct old_job *job, struct job_record *record, bool *sound,
                           struct error *error)
{
    char *path = old_path(job, "results", job->old.round.number);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool done = descriptor >= 0 || errno == ENOENT ||
                error_set(error, STATUS_FAILED, "cannot open %s: %s", path, strerror(errno));
    free(path);
    sqlite3_stmt *rows = query(job->database, "SELECT output, first_row, lines, length, stride,"
                                              " position, checksum FROM blocks WHERE job = ?");
    sqlite3_bind_int64(rows, 1, (int64_t)job->id);
    int64_t old_bytes = 0;
    int code = SQLITE_DONE;
    *sound = descriptor >= 0;
    while (done && *sound && (code = sqlite3_step(rows)) == SQLITE_ROW) {
        done = convert_block(job, descriptor, rows, record, sound, error);
        if (*sound)
            old_bytes += sqlite3_column_int64(rows, 2) * sqlite3_column_int64(rows, 4) * 8;
    }
    done = done && (!*sound || code == SQLITE_DONE || query_failed(job->database, error));
    *sound = *sound && old_bytes == job->old.kept.result_bytes;
    sqlite3_finalize(rows);
    if (descriptor >= 0)
        close(descriptor);
    return done;
}

static void sum_tasks(const struct old_job *job, struct job_record *record)
{
    struct timeline_task tasks[1024];
    int64_t done = 0;
    for (int64_t count; (count = smaller(COUNT_OF(tasks), record->ledger.tasks_stored - done)) > 0;
         done += count) {
        if (!job_files_read(job->files, FILE_TASKS, done * (int64_t)sizeof *tasks, tasks,
                            count * (int64_t)sizeof *tasks, &(struct error){0}))
            break;
        record->tasks_checksum += job_record_sum_tasks(record, done, tasks, count);
    }
    record->ledger.tasks_stored = done;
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

static bool remove_new_files(struct old_job *job, struct error *error)
{
    return job_files_delete(job->files, FILES_ALL, error);
}

static bool convert_job(struct old_job *job, struct error *error)
{
    struct job_record record = job->old.kept;
    record.id = job->id;
    record.phase = phase_of(&job->old);
    record.attempt.number = job->old.round.number;
    record.attempt.recipe = job->old.round.recipe;
    record.edition = random_mix(record.edition, STORE_FORMAT) | 1;
    record.result_bytes = 0;
    record.judged = job->readable;
    bool has_result = job_phase_has_result(record.phase), sound = job->readable;
    file_set wanted = record.phase == JOB_ACCEPTED ? FILES_OF_UPLOAD
                      : has_result                 ? FILE_BIT(FILE_LOOKS)
                                                   : 0;
    file_set made = 0;
    bool done = remove_new_files(job, error) && link_file(job, "tasks", FILE_TASKS, &made, error);
    for (int part = 0; done && part < UPLOAD_PARTS; part++)
        if (wanted & job_record_inputs(&record) & FILE_BIT(part))
            done = link_file(job, part_kinds[part], part, &made, error);
    sum_tasks(job, &record);
    done = done && (!has_result || convert_result(job, &record, &sound, error));
    if (done && !sound) {
        record.phase = JOB_DAMAGED;
        error_format(&record.error, STATUS_FAILED,
                     "its %s was damaged before the upgrade; submit the job again. The files "
                     "%s/%" PRIu64 ".* stay until you delete them",
                     job->readable ? "result" : "record", job->directory, job->id);
    } else if (done && wanted != 0) {
        enum job_file manifest = has_result ? FILE_RESULT_MANIFEST : FILE_INPUT_MANIFEST;
        made |= FILE_BIT(manifest) | (has_result ? job_record_outputs(&record) : 0);
        done = manifest_write(job->files, manifest, &record, error) &&
               job_files_flush(job->files, made, error);
    }
    database_put(job->database, (struct entry_key){job->id, ENTRY_RECORD, 0}, &job_record_schema,
                 &record);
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
    database_require_flush(database);
    if (convert_counter(database, error) && for_each_job(database, jobs_path, convert_job, error) &&
        job_files_flush_path(jobs_path, error) && database_commit(database, error))
        return true;
    for_each_job(database, jobs_path, remove_new_files, &(struct error){0});
    return error_set(error, STATUS_FAILED,
                     "the migration from format 1 failed (%s). It needs room for a second copy of "
                     "the stored results. Nothing is lost, and the earlier release can still fetch "
                     "and forget them",
                     error->message);
}

static bool remove_old_file(const struct old_job *job, const char *kind, int64_t round)
{
    char *path = old_path(job, kind, round);
    bool removed = unlink(path) == 0 || errno == ENOENT;
    free(path);
    return removed;
}

static void note_damage(void *context, struct entry_key key, struct bytes value)
{
    struct job_record record;
    if (key.kind != ENTRY_RECORD ||
        !codec_decode(value, &job_record_schema, &record, &(struct error){0}))
        return;
    *(bool *)context = record.phase != JOB_DAMAGED;
    codec_release(&job_record_schema, &record);
}

static bool remove_old_files(struct old_job *job, struct error *error)
{
    bool converted = true;
    /* A job that has been forgotten since has no new record, and its files are spent. */
    if (!database_scan(job->database, job->id, job->id, note_damage, &converted, error))
        return false;
    if (!converted || !job->readable)
        return true;
    bool removed = remove_old_file(job, "tasks", 0);
    for (int part = 0; part < UPLOAD_PARTS; part++)
        if (job_record_inputs(&job->old.kept) & FILE_BIT(part))
            removed &= remove_old_file(job, part_kinds[part], 0);
    for (int64_t round = smaller(job->old.round.number, 1000); round > 0; round--)
        removed = remove_old_file(job, "survey", round) && remove_old_file(job, "results", round) &&
                  removed;
    return removed;
}

void format_1_clean_up(struct database *database, const char *jobs_path)
{
    struct error ignored;
    sqlite3 *connection = database_connection(database);
    if (for_each_job(database, jobs_path, remove_old_files, &ignored) &&
        job_files_flush_path(jobs_path, &ignored) &&
        sqlite3_exec(connection,
                     "BEGIN; DROP TABLE jobs; DROP TABLE blocks; DROP TABLE acceptances;"
                     "DROP TABLE coordinator; COMMIT",
                     NULL, NULL, NULL) != SQLITE_OK)
        sqlite3_exec(connection, "ROLLBACK", NULL, NULL, NULL);
}
