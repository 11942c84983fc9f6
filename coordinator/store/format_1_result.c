#include "coordinator/store/format_1_result.h"

#include "common/file.h"
#include "common/random.h"
#include "coordinator/store/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ENTRY = sizeof(double),
    CHUNK_ENTRIES = CHUNK_SIZE / ENTRY,
    OLD_LOWER = 0, /* the outputs of `factor` whose blocks leave out zeros */
    OLD_UPPER = 1
};

struct old_block {
    int64_t output, first_row;
    struct shape shape;
    int64_t position;
    uint64_t checksum;
};

struct conversion {
    struct job_files *files;
    struct job_record *record;
    struct matrix_layout outputs[JOB_OUTPUTS];
    int output_count;
    int descriptor;
    int64_t file_size;
    double *chunk;
    bool sound;
    uint64_t tiling; /* the sum of `span` over the blocks' columns */
};

/* Spans that follow each other add up to the span of them all, and others hardly ever do. */
static uint64_t span(int64_t output, int64_t column, int64_t first_row, int64_t end_row)
{
    uint64_t key = random_mix(output, column);
    return random_mix(key, end_row) - random_mix(key, first_row);
}

static bool is_in_bounds(const struct conversion *work, const struct old_block *block)
{
    struct shape shape = block->shape;
    return block->output >= 0 && block->output < work->output_count && shape.columns >= 0 &&
           shape.rows >= 0 && shape.ld > shape.rows && block->position >= 0 &&
           shape.columns <= (work->file_size - block->position) / ENTRY / shape.ld &&
           block->first_row >= 0 &&
           block->first_row <= work->outputs[block->output].rows - shape.rows;
}

static void cover(struct conversion *work, const struct old_block *block, int64_t line,
                  double number)
{
    struct matrix_layout layout = work->outputs[block->output];
    work->sound &= number >= 0 && number < (double)layout.columns;
    if (!work->sound || block->shape.rows == 0)
        return;
    int64_t column = (int64_t)number, first = block->first_row, end = first + block->shape.rows;
    bool is_factor = work->record->submission.request.operation == OPERATION_FACTOR;
    if (is_factor && block->output == OLD_LOWER && first == column - line)
        first = 0;
    if (is_factor && block->output == OLD_UPPER && end == column - line + block->shape.columns)
        end = layout.rows;
    work->tiling += span(block->output, column, first, end);
}

static bool check_block(struct conversion *work, const struct old_block *block, struct error *error)
{
    work->sound = is_in_bounds(work, block);
    int64_t stride = block->shape.ld, size = work->sound ? block->shape.columns * stride : 0;
    uint64_t checksum = 0;
    for (int64_t at = 0, line = 0; at < size; at += CHUNK_ENTRIES) {
        int64_t count = smaller(CHUNK_ENTRIES, size - at);
        if (!file_read_at(work->descriptor, work->chunk, count * ENTRY,
                          block->position + at * ENTRY, error))
            return false;
        checksum = checksum_extend(checksum, work->chunk, count * ENTRY);
        for (; line * stride < at + count; line++)
            cover(work, block, line, work->chunk[line * stride - at]);
    }
    work->sound &= size == 0 || checksum == block->checksum;
    return true;
}

/* Format 1 started each column with its number as a double. */
static void retype_column_numbers(double *chunk, int64_t first, int64_t count, int64_t ld)
{
    for (int64_t i = divide_up(first, ld) * ld - first; i < count; i += ld) {
        int32_t column = chunk[i] >= 0 && chunk[i] <= INT32_MAX ? (int32_t)chunk[i] : -1;
        memcpy(&chunk[i], &column, sizeof column);
    }
}

static bool copy_block(struct conversion *work, const struct old_block *block, struct error *error)
{
    struct job_record *record = work->record;
    struct block_intake intake =
        result_file_intake(result_file_of(work->files, &record->submission, (int)block->output),
                           block->shape, block->first_row);
    int64_t size = shape_bytes(block->shape);
    bool done = true;
    for (int64_t at = 0; done && at < size; at += CHUNK_SIZE) {
        int64_t count = smaller(CHUNK_SIZE, size - at);
        done = file_read_at(work->descriptor, work->chunk, count, block->position + at, error);
        if (done)
            retype_column_numbers(work->chunk, at / ENTRY, count / ENTRY, block->shape.ld);
        done = done && result_file_put(&intake, work->chunk, count, error);
    }
    record->result_checksums[block->output] += intake.block.checksum;
    record->result_bytes += result_block_bytes(&intake.block);
    free(intake.block.columns.items);
    return done;
}

static bool for_each_block(sqlite3 *connection, struct conversion *work,
                           bool (*visit)(struct conversion *, const struct old_block *,
                                         struct error *),
                           struct error *error)
{
    sqlite3_stmt *rows = NULL;
    sqlite3_prepare_v2(connection,
                       "SELECT output, first_row, lines, length, stride, position, checksum"
                       " FROM blocks WHERE job = ?",
                       -1, &rows, NULL);
    sqlite3_bind_int64(rows, 1, (int64_t)work->record->id);
    bool done = true;
    for (int code; done && work->sound && (code = sqlite3_step(rows)) != SQLITE_DONE;) {
        int64_t row[7];
        for (size_t i = 0; i < COUNT_OF(row); i++)
            row[i] = sqlite3_column_int64(rows, (int)i);
        struct old_block block = {
            row[0], row[1], {ELEMENT_FLOAT64, row[3], row[2], row[4]}, row[5], row[6]};
        done = code == SQLITE_ROW
                   ? visit(work, &block, error)
                   : error_set(error, STATUS_FAILED, "%s", sqlite3_errmsg(connection));
    }
    sqlite3_finalize(rows);
    return done;
}

static bool is_tiled(const struct conversion *work)
{
    uint64_t whole = 0;
    for (int output = 0; output < work->output_count; output++)
        for (int64_t column = 0; column < work->outputs[output].columns; column++)
            whole += span(output, column, 0, work->outputs[output].rows);
    return whole == work->tiling;
}

bool format_1_convert_result(sqlite3 *connection, const char *path, struct job_files *files,
                             struct job_record *record, bool *sound, struct error *error)
{
    struct conversion work = {files, record, .descriptor = open(path, O_RDONLY | O_CLOEXEC)};
    struct stat status = {0};
    work.sound = work.descriptor >= 0 && fstat(work.descriptor, &status) == 0;
    bool done = work.sound || errno == ENOENT ||
                error_set(error, STATUS_FAILED, "cannot open %s: %s", path, strerror(errno));
    work.file_size = status.st_size;
    work.output_count = job_outputs(&record->submission.request, work.outputs);
    work.chunk = memory_allocate_raw(CHUNK_SIZE);
    done = done && for_each_block(connection, &work, check_block, error);
    *sound = work.sound = done && work.sound && is_tiled(&work);
    done = done && for_each_block(connection, &work, copy_block, error);
    free(work.chunk);
    if (work.descriptor >= 0)
        close(work.descriptor);
    return done;
}
