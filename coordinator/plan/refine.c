/*     y = S^-1 b;   a few times:  r = b - S y,  y += S^-1 r;   error = C S^-1 (|r| + e |S| |y|)
 *
 * Residuals are in working precision, as in LAPACK's dgerfs. That makes each equation hold to the
 * size of its own terms, whatever the scaling was. */
#include "coordinator/plan/refine.h"

#include "coordinator/plan/sizes.h"

#include <stdlib.h>

enum {
    CORRECTIONS = 3,
    MORE_STEPS = 8 /* at most so many times those of the plain plan */
};

/* A step holds up to three panels, where the plain plan's hold two. */
bool refine_fits(const struct job_request *request, const struct recipe *recipe,
                 const struct plan *plain)
{
    int64_t width = larger(recipe->block_size, (int64_t)CAUSES * SAMPLES);
    if (request->operation == OPERATION_SOLVE)
        width = larger(width, sizes_right_panel(request, recipe));
    struct shape held = builder_panel(request->inputs[0].rows, 3 * width + SURVEY_COLUMNS);
    return plain->steps.count < PLAN_STEP_LIMIT / MORE_STEPS &&
           shape_bytes(held) <= recipe->cluster.memory;
}

static uint32_t current_lane(const struct builder *builder)
{
    return builder->plan->chains.items[builder->plan->chains.count - 1].lane;
}

static uint32_t end_chain(struct builder *builder)
{
    return plan_output_state(builder->plan, 0, NOWHERE);
}

/* Adds the steps that multiply `columns` columns of a block by S, a panel at a time. */
static void times_matrix(struct refinement *refinement, enum kernel_id kernel, uint32_t block,
                         int64_t columns)
{
    struct builder *builder = refinement->builder;
    struct input a = builder_input(builder->request, 0);
    for (int64_t k = 0; k < builder->panels; k++) {
        uint16_t flags = (builder_input_is_flipped(a) ? CALL_TRANSPOSE_A : 0) |
                         (kernel == KERNEL_RESIDUAL || k > 0 ? CALL_ACCUMULATE : 0);
        double entries = (double)(builder->n * builder_width(builder, k));
        builder_step(builder, CALL(kernel, flags, 0, builder_start(builder, k)),
                     OPERANDS(refinement->sources[k], builder->survey, block),
                     (struct work){0, 2 * entries * (double)columns, 4 * entries});
    }
}

static void declare_sources(struct refinement *refinement)
{
    struct builder *builder = refinement->builder;
    if (refinement->sources != NULL)
        return;
    refinement->sources = memory_allocate(builder->panels, sizeof *refinement->sources);
    for (int64_t k = 0; k < builder->panels; k++)
        refinement->sources[k] =
            builder_source(builder, builder_input(builder->request, 0),
                           (struct rectangle){0, builder_start(builder, k), builder->n,
                                              builder_width(builder, k)});
}

/* The current chain's state is b. Returns y, after so many corrections, and bounds its error. */
static uint32_t solve_and_bound(struct refinement *refinement, struct swept state, int64_t index,
                                int corrections)
{
    struct builder *builder = refinement->builder;
    uint32_t lane = current_lane(builder), b = end_chain(builder);
    declare_sources(refinement);
    builder_copy(builder, lane, b);
    factors_solve(builder, state, index, refinement->travels);
    uint32_t y = end_chain(builder);
    state.counted = false;
    for (int done = 0; true; done++) {
        builder_copy(builder, lane, b);
        times_matrix(refinement, KERNEL_RESIDUAL, y, state.columns);
        if (done == corrections)
            break;
        factors_solve(builder, state, index, refinement->travels);
        builder_pass(builder, CALL(KERNEL_COPY, CALL_ACCUMULATE, 0), OPERANDS(y), 2);
        y = end_chain(builder);
    }
    uint32_t residual = end_chain(builder);

    plan_chain(builder->plan, lane, builder_panel(builder->n, ENVELOPE_COLUMNS));
    builder_pass(builder, CALL(KERNEL_ENVELOPE, 0, 0), OPERANDS(y, residual, b),
                 4 * (double)state.columns);
    uint32_t envelope = end_chain(builder);
    state.columns = (int64_t)CAUSES * SAMPLES;
    plan_chain(builder->plan, lane, builder_panel(builder->n, state.columns));
    times_matrix(refinement, KERNEL_MAGNITUDE, envelope, 1);
    builder_pass(builder, CALL(KERNEL_PERTURB, 0, 0), OPERANDS(builder->survey, envelope), 4);
    factors_solve(builder, state, index, refinement->travels);
    builder_pass(builder, CALL(KERNEL_FINISH_ERRORS, 0, 0), OPERANDS(builder->survey), 4);
    builder_empty_result(builder);
    return y;
}

void refine_solve(struct refinement *refinement, struct swept state, int64_t index)
{
    uint32_t lane = current_lane(refinement->builder);
    builder_copy(refinement->builder, lane, solve_and_bound(refinement, state, index, CORRECTIONS));
}

void refine_measure_inverse(struct builder *builder, const struct factor_blocks *factors)
{
    struct refinement refinement = {builder, .travels = builder->recipe->cluster.workers > 1};
    plan_chain(builder->plan, 0, builder_panel(builder->n, SAMPLES));
    builder_order(builder, 1, 0, 0, URGENCY_RESULT);
    builder_pass(builder, CALL(KERNEL_ESTIMATE, CALL_CHECKED, 0), OPERANDS(builder->survey), 8);
    solve_and_bound(&refinement, (struct swept){factors, 0, builder->n, .columns = SAMPLES}, 0, 0);
    free(refinement.sources);
}
