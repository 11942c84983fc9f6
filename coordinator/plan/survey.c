/* The pass over the inputs that comes before any arithmetic. The probes' products are taken from
 * the files themselves, so the check covers everything that happens to the numbers afterwards. */
#include "coordinator/plan/survey.h"

#include <float.h>
#include <stdlib.h>

enum {
    WINDOW = 1 << 16, /* columns at a time, where there may be too many to keep sums of all */
    WINDOW_ARRAYS = PROBES + 2
};

static struct scan_sums window_sums(double *memory, int64_t size)
{
    return (struct scan_sums){
        {memory, memory + size}, memory + 2 * size, memory + 3 * size, NULL, NULL};
}

static bool write_constants(const struct scan *a, const struct matrix_file *output, double *columns,
                            struct error *error)
{
    int64_t rows = output->layout.rows;
    double *constants = columns + SURVEY_CONSTANTS * rows;
    constants[CONSTANT_SCALE] = a->scale;
    constants[CONSTANT_SHIFT] = a->shift;
    constants[CONSTANT_SEED] = a->seed;
    constants[CONSTANT_EQUILIBRATED] = a->row_factors != NULL;
    return matrix_file_write(output, (struct rectangle){0, 0, rows, SURVEY_COLUMNS}, columns, rows,
                             error);
}

static void summarize(const struct equilibration *matrix, struct survey *survey)
{
    double *numbers = survey->numbers;
    bool scaled = matrix->scan.row_factors != NULL;
    int64_t exponent = 0;
    for (int64_t j = 0; j < matrix->n; j++) {
        double factor = scaled ? matrix->column_factors[j] : 1;
        numbers[FOUND_NORM] = fmax(numbers[FOUND_NORM], matrix->sums.norms[j]);
        numbers[FOUND_LARGEST] =
            fmax(numbers[FOUND_LARGEST], matrix->sums.column_maxima[j] * factor);
        exponent += scaled ? ilogb(matrix->row_factors[j]) + ilogb(factor) : 0;
    }
    numbers[FOUND_LOG_FACTORS] = (double)exponent * M_LN2;
}

static bool survey_square(const struct job_request *request, const struct recipe *recipe,
                          struct scan a, const struct matrix_file *output, struct survey *survey,
                          struct error *error)
{
    int64_t rows = output->layout.rows;
    double *columns = memory_allocate((SURVEY_COLUMNS + 4) * rows, sizeof *columns);
    double *spare = columns + SURVEY_COLUMNS * rows;
    struct equilibration matrix = {
        .scan = a,
        .sums = {{columns + SURVEY_Z * rows, columns + (SURVEY_Z + 1) * rows},
                 spare,
                 spare + rows,
                 spare + 2 * rows,
                 spare + 3 * rows},
        .row_factors = columns + SURVEY_ROW_FACTORS * rows,
        .column_factors = columns + SURVEY_COLUMN_FACTORS * rows,
        .n = a.input.rows};
    bool done = scan_columns(&a, 0, matrix.n, matrix.sums, error) &&
                equilibrate(&matrix, request, recipe, survey, error) &&
                write_constants(&matrix.scan, output, columns, error);
    if (done)
        summarize(&matrix, survey);
    free(columns);
    return done;
}

static bool check_right_sides(const struct scan *b, struct error *error)
{
    int64_t total = b->input.columns, size = smaller(total, WINDOW);
    double *memory = memory_allocate(WINDOW_ARRAYS * size, sizeof *memory);
    bool done = true;
    for (int64_t first = 0; done && first < total; first += size)
        done =
            scan_columns(b, first, smaller(size, total - first), window_sums(memory, size), error);
    free(memory);
    return done;
}

/* At least the 2-norm of column k. Subnormal entries round as coarsely as the least normal one. */
static double length_bound(const struct scan *scan, struct scan_sums sums, int64_t k)
{
    double least = sums.norms[k] > 0 ? sqrt((double)scan->input.rows) * DBL_MIN : 0;
    return fmax(least, sqrt(sums.norms[k]) * sqrt(sums.column_maxima[k]));
}

/* u^T A B v is the sum over k of (u^T A)_k (v^T B^T)_k. */
static bool survey_product(const struct scan *a, struct scan b, bool gram, struct survey *survey,
                           struct error *error)
{
    b.input = (struct input){b.input.file, b.input.layout, !b.input.transposed, b.input.columns,
                             b.input.rows};
    int64_t total = a->input.columns, size = smaller(total, WINDOW);
    double *memory = memory_allocate(2 * WINDOW_ARRAYS * size, sizeof *memory);
    struct scan_sums left = window_sums(memory, size);
    struct scan_sums right = gram ? left : window_sums(memory + WINDOW_ARRAYS * size, size);
    long double weighed[PROBES] = {0};
    bool done = true;
    for (int64_t first = 0; done && first < total; first += size) {
        int64_t count = smaller(size, total - first);
        done = scan_columns(a, first, count, left, error) &&
               (gram || scan_columns(&b, first, count, right, error));
        for (int64_t k = 0; done && k < count; k++) {
            survey->numbers[FOUND_NORM] += length_bound(a, left, k) * length_bound(&b, right, k);
            for (int probe = 0; probe < PROBES; probe++)
                weighed[probe] += (long double)left.weighed[probe][k] * right.weighed[1 - probe][k];
        }
    }
    for (int probe = 0; probe < PROBES; probe++)
        survey->numbers[FOUND_WEIGHED + probe] = (double)weighed[probe];
    free(memory);
    return done;
}

bool planner_survey(const struct job_request *request, const struct recipe *recipe,
                    const struct matrix_file inputs[JOB_INPUTS], const struct matrix_file *output,
                    int threads, const _Atomic bool *stop, struct survey *survey,
                    struct error *error)
{
    *survey = (struct survey){0};
    struct scan a = {"A",
                     inputs[0],
                     builder_input(request, 0),
                     request->scale,
                     request->shift,
                     (uint32_t)recipe->seed,
                     threads,
                     stop,
                     NULL,
                     NULL};
    if (request->operation == OPERATION_INVERT || request->operation == OPERATION_FACTOR)
        return survey_square(request, recipe, a, output, survey, error);
    struct input second = builder_input(request, 1);
    struct scan b = {"B", inputs[second.file], second, 1, 0, a.seed, threads, stop, NULL, NULL};
    if (request->operation == OPERATION_SOLVE)
        return survey_square(request, recipe, a, output, survey, error) &&
               check_right_sides(&b, error);
    double columns[SURVEY_COLUMNS * CONSTANT_COUNT] = {0};
    return survey_product(&a, b, builder_is_gram(request), survey, error) &&
           write_constants(&a, output, columns, error);
}
