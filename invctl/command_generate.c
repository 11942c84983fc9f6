/* Each entry is a function of the seed, its row and its column, so any thread can make any part and
 * a symmetric matrix is exactly so. */
#include "common/random.h"
#include "formats/entries.h"
#include "formats/pipeline.h"
#include "invctl/commands.h"
#include "invctl/commit.h"

enum {
    PIECE_ENTRIES = 64 << 10
};

struct generator;
typedef double entry_function(const struct generator *generator, int64_t row, int64_t column);

struct generator {
    entry_function *entry;
    uint64_t key;
    double order;
    const struct matrix_file *file;
};

static uint64_t state_at(const struct generator *generator, int64_t row, int64_t column)
{
    uint64_t place = (uint64_t)row << 32 | (uint64_t)column;
    return generator->key ^ random_next(&place);
}

static double uniform(const struct generator *generator, int64_t row, int64_t column)
{
    uint64_t state = state_at(generator, row, column);
    return 2 * random_uniform(&state) - 1;
}

static double normal(const struct generator *generator, int64_t row, int64_t column)
{
    uint64_t state = state_at(generator, row, column);
    return random_gaussian(&state);
}

static double symmetric(const struct generator *generator, int64_t row, int64_t column)
{
    return uniform(generator, larger(row, column), smaller(row, column));
}

static double dominant(const struct generator *generator, int64_t row, int64_t column)
{
    return uniform(generator, row, column) + (row == column ? generator->order + 1 : 0);
}

/* Symmetric and dominated by a positive diagonal. */
static double positive_definite(const struct generator *generator, int64_t row, int64_t column)
{
    return dominant(generator, larger(row, column), smaller(row, column));
}

static double leontief(const struct generator *generator, int64_t row, int64_t column)
{
    return (uniform(generator, row, column) + 1) / 2 / generator->order;
}

static double identity(const struct generator *generator, int64_t row, int64_t column)
{
    (void)generator;
    return row == column;
}

static double minimum(const struct generator *generator, int64_t row, int64_t column)
{
    (void)generator;
    return (double)smaller(row, column) + 1;
}

static const struct kind {
    const char *name;
    entry_function *entry;
    bool square;
} kinds[] = {
    {"uniform", uniform, false},    {"normal", normal, false},    {"spd", positive_definite, true},
    {"symmetric", symmetric, true}, {"dominant", dominant, true}, {"leontief", leontief, true},
    {"identity", identity, false},  {"minij", minimum, false},
};

static const struct kind *find_kind(const char *name, struct error *error)
{
    error_format(error, STATUS_BAD_INPUT, "--kind must be one of");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (name == NULL || strcmp(name, kinds[i].name) == 0)
            return &kinds[i];
        error_format(error, STATUS_BAD_INPUT, "%s%s %s", error->message, i > 0 ? "," : "",
                     kinds[i].name);
    }
    return NULL;
}

static bool make_piece(void *context, struct piece *piece, struct error *error)
{
    const struct generator *generator = context;
    const struct matrix_file *file = generator->file;
    int64_t columns = file->layout.columns, first = piece->index * PIECE_ENTRIES;
    int64_t count = smaller(PIECE_ENTRIES, file->layout.rows * columns - first);
    double *values = (double *)bytes_room(&piece->output, count * sizeof(double));
    for (int64_t i = 0, row = first / columns, column = first % columns; i < count; i++) {
        values[i] = generator->entry(generator, row, column);
        column = column + 1 < columns ? column + 1 : 0;
        row += column == 0;
    }
    return entries_write(file, first, count, values, error);
}

bool command_generate(const struct options *options, struct error *error)
{
    struct matrix_layout layout = {options->size.rows, options->size.columns, true,
                                   ELEMENT_FLOAT64};
    const struct kind *kind = find_kind(options->kind, error);
    if (kind == NULL)
        return false;
    if (layout.rows == 0)
        return error_set(error, STATUS_BAD_INPUT, "generate needs a size; give --size N or RxC");
    if (kind->square && layout.rows != layout.columns)
        return error_set(error, STATUS_BAD_INPUT, "--kind %s is square; give --size N", kind->name);
    if (!job_check_size("the matrix", layout, error))
        return false;
    struct output_options writing = options_for_output(options);
    struct matrix_output *output =
        matrix_output_open(options->output, &writing, layout, NULL, error);
    if (output == NULL)
        return false;
    struct generator generator = {kind->entry, random_mix(options->seed, 0), (double)layout.rows,
                                  matrix_output_file(output)};
    struct pipeline pipeline = {.context = &generator,
                                .threads = writing.threads,
                                .pieces = divide_up(layout.rows * layout.columns, PIECE_ENTRIES),
                                .work = make_piece};
    bool done = pipeline_run(&pipeline, error) && matrix_output_finish(output, error) &&
                commit_file(matrix_output_temp(output), options->output, error);
    matrix_output_close(output);
    return done;
}
