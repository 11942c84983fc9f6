#include "common/job.h"

#include <inttypes.h>
#include <math.h>
#include <stddef.h>

const char *const operation_names[] = {"invert", "solve", "multiply", "factor", NULL};
const char *const method_names[] = {"auto", "lu", "cholesky", "block-recursive", NULL};
const char *const split_names[] = {"auto", "rows", "columns", "grid", NULL};

/* 8 PiB of doubles: every count of bytes stays far inside 64 bits. */
#define ENTRY_LIMIT (INT64_C(1) << 50)

static bool has_second_operand(const struct job_request *request)
{
    return request->operation == OPERATION_SOLVE || request->operation == OPERATION_MULTIPLY;
}

static struct matrix_layout oriented(struct matrix_layout layout, bool transpose)
{
    return transpose ? (struct matrix_layout){layout.columns, layout.rows, !layout.row_major}
                     : layout;
}

bool job_check_size(const char *name, struct matrix_layout layout, struct error *error)
{
    if (layout.rows < 1 || layout.columns < 1)
        return error_set(error, STATUS_BAD_INPUT, "%s is empty", name);
    if (layout.rows > DIMENSION_LIMIT || layout.columns > DIMENSION_LIMIT ||
        layout.rows * layout.columns > ENTRY_LIMIT)
        return error_set(error, STATUS_BAD_INPUT,
                         "%s is %" PRId64 " x %" PRId64 ", past the limit of %" PRId64
                         " rows or columns and 2^50 entries",
                         name, layout.rows, layout.columns, DIMENSION_LIMIT);
    return true;
}

int job_input_count(const struct job_request *request)
{
    return has_second_operand(request) && !request->same_input ? 2 : 1;
}

bool job_check(const struct job_request *request, struct error *error)
{
    struct matrix_layout a = oriented(request->inputs[0], request->transpose_a);
    struct matrix_layout b = oriented(request->inputs[1], request->transpose_b);
    if (!job_check_size("A", a, error) ||
        (has_second_operand(request) && !job_check_size("B", b, error)))
        return false;
    if (!isfinite(request->scale) || !isfinite(request->shift) || request->block_size < 0)
        return error_set(error, STATUS_BAD_INPUT, "the scale, shift or block size is not valid");
    for (int i = 0; i < JOB_INPUTS; i++) {
        struct rounding rounding = request->roundings[i];
        if (!(rounding.relative >= 0 && rounding.absolute >= 0) ||
            !isfinite(rounding.relative + rounding.absolute))
            return error_set(error, STATUS_BAD_INPUT, "the rounding of an input is not valid");
    }
    if (a.rows != a.columns && (request->operation != OPERATION_MULTIPLY || request->shift != 0))
        return error_set(
            error, STATUS_BAD_INPUT, "A is %" PRId64 " x %" PRId64 ", but %s needs a square matrix",
            request->inputs[0].rows, request->inputs[0].columns,
            request->operation == OPERATION_MULTIPLY ? "--shift"
                                                     : operation_names[request->operation]);
    if (has_second_operand(request) && a.columns != b.rows)
        return error_set(error, STATUS_BAD_INPUT,
                         "the shapes do not agree: A%s is %" PRId64 " x %" PRId64
                         " and B%s is %" PRId64 " x %" PRId64,
                         request->transpose_a ? " transposed" : "", a.rows, a.columns,
                         request->transpose_b ? " transposed" : "", b.rows, b.columns);
    struct matrix_layout outputs[JOB_OUTPUTS];
    job_outputs(request, outputs);
    return job_check_size("the result", outputs[0], error);
}

int job_outputs(const struct job_request *request, struct matrix_layout outputs[JOB_OUTPUTS])
{
    int64_t rows = oriented(request->inputs[0], request->transpose_a).rows;
    int64_t columns = request->diagonal ? 1 : rows;
    if (has_second_operand(request))
        columns = oriented(request->inputs[1], request->transpose_b).columns;
    outputs[0] = (struct matrix_layout){rows, columns, false};
    if (request->operation != OPERATION_FACTOR)
        return 1;
    outputs[1] = outputs[0];
    outputs[2] = (struct matrix_layout){rows, 1, false};
    return 3;
}
