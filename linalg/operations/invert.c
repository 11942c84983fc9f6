/* The inverse: U^-1 L^-1 P in general, and W W^T with W = L^-T for a positive definite matrix. */
#include "linalg/operations/refine.h"

#include <stdlib.h>

/* The last stages of the back sweep are taken one panel after another, so that results leave while
 * others are still being computed. This is how many: their parts of U must stay in memory. */
static int64_t closing_stages(const struct builder *builder)
{
    struct cluster_size cluster = builder->params->cluster;
    double matrix = (double)builder->n * (double)builder->n;
    /* An eighth of each worker's memory, and a quarter of the matrix on all of them together. */
    double entries =
        fmin((double)cluster.memory / sizeof(double) / 8, matrix / 4 / (double)cluster.workers);
    return smaller(builder->panels * 2 / 3,
                   (int64_t)sqrt(2 * entries) / builder->params->block_size);
}

/* These two begin a chain whose state is panel j of Y. */
static void substitute(struct builder *builder, struct swept state, int64_t j)
{
    int64_t panels = builder->panels, closing = closing_stages(builder);
    factors_invert_lower(builder, state.factors, j, 0, 1);
    for (int64_t k = panels - 1; k >= 0; k--) {
        builder_order(builder, 1, j, 2 * panels - larger(k, closing), URGENCY_RESULT);
        factors_apply_upper(builder, state, k);
    }
    factors_restore_order(builder);
}

static void substitute_and_refine(struct refiner *refiner, struct swept state, int64_t j)
{
    struct builder *builder = refiner->builder;
    int64_t start = builder_start(builder, j);
    plan_chain(builder->plan, j, builder_panel(state.rows, state.columns));
    builder_order(builder, 1, j, 0, URGENCY_RESULT);
    builder_pass(builder, CALL(KERNEL_IDENTITY, 0, start, start), OPERANDS(builder->prescan), 2);
    refine_solve(refiner, state, j);
}

void plan_lu_inverse(struct builder *builder)
{
    struct factor_blocks *factors = factors_plan_lu(builder);
    int64_t panels = builder->panels;
    uint32_t *tallies = memory_allocate(panels, sizeof *tallies);
    bool diagonal = builder->request->diagonal;
    struct refiner refiner = {.builder = builder};
    for (int64_t j = 0; j < panels; j++) {
        struct swept state = {factors, 0, builder->n, builder_width(builder, j), .counted = true};
        if (builder->params->refinement == REFINEMENT_CORRECTED)
            substitute_and_refine(&refiner, state, j);
        else
            substitute(builder, state, j);
        builder_pass(builder, CALL(KERNEL_FINISH_INVERSE, 0, 0), OPERANDS(builder->prescan), 2);
        plan_role(builder->plan, ROLE_INVERSE);
        if (diagonal)
            tallies[j] = builder_tally(builder, state.columns);
        else
            builder_result(builder, 0, 0);
    }
    if (diagonal)
        builder_audit(builder, tallies, panels);
    if (builder->params->refinement == REFINEMENT_MEASURED)
        refine_measure_inverse(builder, factors);
    free(refiner.sources);
    free(tallies);
    free(factors);
}

/* Panel j of W W^T, down to the diagonal, and its mirror image. Returns its tally. */
static uint32_t plan_product_panel(struct builder *builder, const uint32_t *w, int64_t j)
{
    int64_t start = builder_start(builder, j), width = builder_width(builder, j);
    int64_t panels = builder->panels;
    plan_chain(builder->plan, j, builder_panel(start + width, width));
    for (int64_t k = panels - 1; k >= j; k--) {
        uint32_t flags =
            SYRK_UPPER | (k < panels - 1 ? SYRK_ACCUMULATE : 0) | (k == j ? SYRK_TRAPEZOID : 0);
        builder_order(builder, 2, j, 3 * panels - k, URGENCY_RESULT);
        builder_syrk(builder, CALL(KERNEL_SYRK, flags, 0, start), w[k], builder_width(builder, k));
    }
    builder_pass(builder, CALL(KERNEL_FINISH_TILE, TILE_SYMMETRIC, 0, start),
                 OPERANDS(builder->prescan), 5);
    plan_role(builder->plan, ROLE_SYMMETRIC_INVERSE);
    if (!builder->request->diagonal) {
        builder_result(builder, 0, 0);
        builder_image(builder, start, start);
    }
    return builder_tally(builder, start + width);
}

void plan_cholesky_inverse(struct builder *builder)
{
    struct factor_blocks *factors = factors_plan_cholesky(builder);
    int64_t panels = builder->panels;
    uint32_t *w = memory_allocate(2 * panels, sizeof *w), *tallies = w + panels;
    for (int64_t j = 0; j < panels; j++) {
        factors_invert_upper(builder, factors, j, panels);
        w[j] = plan_output_state(builder->plan, BLOCK_REPLICATED, NOWHERE);
    }
    for (int64_t j = 0; j < panels; j++)
        tallies[j] = plan_product_panel(builder, w, j);
    builder_audit(builder, tallies, panels);
    free(w);
    free(factors);
}
