#include "linalg/kernels/kernel.h"

#include "common/memory.h"
#include "linalg/kernels/product.h"
#include "linalg/kernels/step.h"

#include <cblas.h>
#include <errno.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FLAGS_UP_TO(last) (2 * (last)-1)

static const struct kernel {
    bool (*run)(const struct step *step);
    struct {
        uint32_t fewest, most;
    } operands, outputs;
    uint32_t flags;
} kernels[KERNEL_COUNT] = {
    [KERNEL_LOAD] = {step_load, {2, 2}, {0, 0}, SOURCE_TRANSPOSED | LOAD_ROW_NUMBERS},
    [KERNEL_LOAD_RIGHT_SIDES] = {step_load_right_sides, {2, 2}, {0, 0}, SOURCE_TRANSPOSED},
    [KERNEL_IDENTITY] = {step_identity, {1, 2}, {0, 0}, 0},
    [KERNEL_COPY] = {step_copy, {1, 1}, {0, 0}, 0},
    [KERNEL_ADD] = {step_add, {1, 1}, {0, 0}, 0},
    [KERNEL_GETRF] = {step_getrf, {0, 0}, {2, 3}, GETRF_TOLERANT},
    [KERNEL_POTRF] = {step_potrf, {0, 0}, {0, 0}, 0},
    [KERNEL_INVERT_TILE] = {step_invert_tile, {1, 1}, {3, 3}, 0},
    [KERNEL_TRSM_UPDATE] = {step_trsm_update, {1, 1}, {0, 0}, FLAGS_UP_TO(TRSM_ROW_NUMBERS)},
    [KERNEL_GEMM] = {step_gemm, {2, 2}, {0, 0}, FLAGS_UP_TO(GEMM_TRANSPOSE_B)},
    [KERNEL_SYRK] = {step_syrk, {1, 1}, {0, 0}, FLAGS_UP_TO(SYRK_TRAPEZOID)},
    [KERNEL_PERMUTE_ROWS] = {step_permute_rows, {2, 2}, {0, 0}, 0},
    [KERNEL_PERMUTE_COLUMNS] = {step_permute_columns, {2, 2}, {0, 0}, 0},
    [KERNEL_ORDER_COLUMNS] = {step_order_columns, {1, 1}, {0, 0}, 0},
    [KERNEL_RESTORE_ROWS] = {step_restore_rows, {1, 1}, {0, 0}, 0},
    [KERNEL_SAMPLE] = {step_sample, {1, 1}, {0, 0}, SAMPLE_TRANSPOSED | SAMPLE_UNSCALED},
    [KERNEL_RESAMPLE] = {step_resample, {1, 1}, {0, 0}, 0},
    [KERNEL_RESIDUAL] = {step_residual, {3, 3}, {0, 0}, SOURCE_TRANSPOSED},
    [KERNEL_ENVELOPE] = {step_envelope, {3, 3}, {0, 0}, 0},
    [KERNEL_MAGNITUDE] = {step_magnitude, {3, 3}, {0, 0}, SOURCE_TRANSPOSED},
    [KERNEL_PERTURB] = {step_perturb, {2, 2}, {0, 0}, 0},
    [KERNEL_ROW_ORDER] = {step_row_order, {2, 2}, {1, 1}, 0},
    [KERNEL_EXTRACT_LOWER] = {step_extract_lower, {2, 3}, {0, 0}, 0},
    [KERNEL_EXTRACT_UPPER] = {step_extract_upper, {2, 2}, {0, 0}, 0},
    [KERNEL_FINISH_SOLUTION] = {step_finish_solution, {1, 1}, {0, 0}, 0},
    [KERNEL_FINISH_INVERSE] = {step_finish_inverse, {1, 1}, {0, 1}, 0},
    [KERNEL_FINISH_TILE] = {step_finish_tile, {1, 1}, {1, 2}, TILE_SYMMETRIC},
    [KERNEL_FINISH_FACTOR] = {step_finish_factor, {1, 2}, {0, 1}, FACTOR_UPPER | FACTOR_INVERTED},
    [KERNEL_FINISH_ESTIMATE] = {step_finish_estimate, {1, 1}, {0, 0}, ESTIMATE_AIMED},
    [KERNEL_FINISH_ERRORS] = {step_finish_errors, {1, 1}, {0, 0}, 0},
    [KERNEL_FINISH_PRODUCT] = {step_finish_product,
                               {1, 1},
                               {0, 1},
                               TILE_SYMMETRIC | TILE_TRANSPOSED},
    [KERNEL_MAX_NORM] = {step_max_norm, {0, 0}, {0, 0}, 0},
    [KERNEL_GATHER] = {step_gather, {1, 1}, {0, 0}, GATHER_FIRST},
    [KERNEL_AUDIT] = {step_audit, {1, 1}, {0, 1}, AUDIT_SYMMETRIC},
    [KERNEL_SELECT] = {step_select, {2, 2}, {0, 0}, 0},
};

enum {
    TRIAL_ORDER = 120, /* past the size that OpenBLAS gives to its code for small matrices */
    TRIAL_ROUNDS = 2,
    STACK_SIZE = 8 << 20,
    START_TRIES = 20
};

static double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* With a(i, k) = i + k and b(k, j) = k - j, every sum is a small integer with a closed form. */
static bool multiplies_exactly(double *speed)
{
    const int64_t n = TRIAL_ORDER, sum = n * (n - 1) / 2, squares = sum * (2 * n - 1) / 3;
    struct view all = {memory_allocate(3 * n * n, sizeof(double)), n, 3 * n, n, false};
    struct view a = view_columns(all, 0, n), b = view_columns(all, n, n);
    struct view c = view_columns(all, 2 * n, n);
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = 0; i < n; i++) {
            *view_at(a, i, j) = (double)(i + j);
            *view_at(b, i, j) = (double)(i - j);
        }
    /* The first round pays for the BLAS's buffer; the last is the one that is timed. */
    for (int round = 0; round < TRIAL_ROUNDS; round++) {
        double start = thread_seconds();
        product_add(CREW_ALONE, c, 1, a, b);
        *speed = 2.0 * (double)(n * n * n) / fmax(thread_seconds() - start, 1e-5);
    }
    bool exact = true;
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = 0; i < n; i++)
            exact &=
                *view_at(c, i, j) == (double)(TRIAL_ROUNDS * (squares + (i - j) * sum - n * i * j));
    free(all.values);
    return exact;
}

bool kernel_start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument,
                         struct error *error)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    /* A thread that has just been joined counts against the system's limits for a moment more. */
    int cause = pthread_create(thread, &attributes, run, argument);
    for (int tries = 1; cause == EAGAIN && tries < START_TRIES; tries++) {
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
        cause = pthread_create(thread, &attributes, run, argument);
    }
    pthread_attr_destroy(&attributes);
    return cause == 0 || error_set(error, STATUS_FAILED,
                                   "cannot start a compute thread: %s; see `ulimit -u` and the "
                                   "cgroup's pids.max",
                                   strerror(cause));
}

static void *run_trial(void *speed)
{
    return multiplies_exactly(speed) ? speed : NULL;
}

bool kernel_start(double *speed, struct error *error)
{
    if (openblas_get_parallel() == 0)
        return error_set(error, STATUS_FAILED,
                         "this OpenBLAS is a serial build, which is not safe under threads; "
                         "install its pthread build");
    openblas_set_num_threads(1);
    void *passed = NULL;
    pthread_t thread;
    if (!kernel_start_thread(&thread, run_trial, speed, error))
        return false;
    pthread_join(thread, &passed);
    if (passed == NULL)
        return error_set(error, STATUS_FAILED,
                         "OpenBLAS's %s kernels got an exact product wrong; choose others with "
                         "OPENBLAS_CORETYPE, or have this machine checked",
                         kernel_blas_name());
    return true;
}

const char *kernel_blas_name(void)
{
    return openblas_get_corename();
}

/* The one place that makes sure that sizes fit a BLAS integer. */
static bool view_of_block(struct shape shape, const double *memory, struct view *view)
{
    if (memory == NULL || shape.lines < 1 || shape.lines > INT32_MAX || shape.length < 0 ||
        shape.stride < larger(shape.length, 1) || shape.stride > INT32_MAX)
        return false;
    *view = (struct view){(double *)memory + shape.stride - shape.length, shape.length, shape.lines,
                          shape.stride, false};
    return true;
}

static bool prepare(const struct task *task, const struct kernel_blocks *blocks, struct step *step)
{
    const struct kernel *kernel = &kernels[task->call.kernel];
    uint32_t skipped = task->output_count > 0 && task->state_is_output;
    step->operand_count = task->operand_count;
    step->output_count = task->output_count - skipped;
    bool fits = (task->call.flags & ~kernel->flags) == 0 && task->output_count <= CHAIN_OUTPUTS &&
                step->operand_count >= kernel->operands.fewest &&
                step->operand_count <= kernel->operands.most &&
                step->output_count >= kernel->outputs.fewest &&
                step->output_count <= kernel->outputs.most &&
                view_of_block(task->state, blocks->state, &step->state) && step->state.rows > 0 &&
                panel_has_headers(step->state);
    for (int i = 0; i < STEP_ARGUMENTS; i++)
        fits &= task->call.arguments[i] >= 0;
    for (uint32_t i = 0; fits && i < step->operand_count; i++)
        fits = view_of_block(task->operands[i].shape, blocks->operands[i], &step->operands[i]) &&
               step->operands[i].rows > 0;
    for (uint32_t i = 0; fits && i < step->output_count; i++)
        fits = view_of_block(task->outputs[skipped + i].shape, blocks->outputs[skipped + i],
                             &step->outputs[i]);
    return fits;
}

bool kernel_run(const struct task *task, const struct kernel_blocks *blocks, struct team *team,
                struct outcome *outcome, struct error *error)
{
    struct outcome found = {0};
    struct step step = {.flags = task->call.flags,
                        .arguments = task->call.arguments,
                        .crew = {team, larger(task->call.partitions, 1)},
                        .outcome = &found};
    if (task->call.kernel >= KERNEL_COUNT || !prepare(task, blocks, &step) ||
        !kernels[task->call.kernel].run(&step))
        return error_set(error, STATUS_FAILED,
                         "a %s task does not fit its blocks; check that the coordinator and the "
                         "workers are of one version",
                         kernel_call_name(task->call.kernel));
    for (int i = 0; i < OUTCOME_NUMBERS; i++)
        if (!isfinite(found.numbers[i]))
            found.numbers[i] = DBL_MAX;
    *outcome = found;
    return true;
}
