/* Chooses a job's plan parameters, and hands them to the planner of its operation. */
#include "linalg/check/scan.h"
#include "linalg/operations/tiling.h"

#include <inttypes.h>

static bool choose_method(const struct job_request *request, enum method *method,
                          struct error *error)
{
    enum operation operation = request->operation;
    bool solves = operation == OPERATION_INVERT || operation == OPERATION_SOLVE;
    *method = request->method;
    if (*method == METHOD_AUTO && operation != OPERATION_MULTIPLY)
        *method = solves && request->symmetric ? METHOD_CHOLESKY : METHOD_LU;
    if ((*method == METHOD_LU && operation == OPERATION_MULTIPLY) ||
        (*method == METHOD_CHOLESKY && !solves) ||
        (*method == METHOD_BLOCK_RECURSIVE && operation != OPERATION_INVERT))
        return error_set(error, STATUS_BAD_INPUT, "--method %s does not apply to %s; leave it out",
                         method_names[*method], operation_names[operation]);
    if (*method == METHOD_CHOLESKY && !request->symmetric)
        return error_set(error, STATUS_BAD_INPUT,
                         "the matrix is not exactly symmetric, which --method cholesky needs; "
                         "use --method lu, or symmetrize it as (A + A^T) / 2");
    return true;
}

double planner_step_bound(const struct job_request *request, const struct plan_params *params)
{
    if (request->operation == OPERATION_MULTIPLY) {
        struct tiling tiling = tiling_of(request, params);
        double rows = (double)tiling.rows.count, inner = (double)tiling.inner.count;
        return rows * ((double)tiling.columns.count * (inner + (double)tiling.layers) + inner);
    }
    double panels = (double)divide_up(request->inputs[0].rows, params->block_size);
    if (params->method == METHOD_BLOCK_RECURSIVE)
        return (1.5 * panels + 20) * panels * panels;
    if (request->operation != OPERATION_SOLVE)
        return (2 * panels + 20) * panels;
    double sides =
        (double)divide_up(builder_input(request, 1).columns, sizes_right_panel(request, params));
    return (panels / 2 + 20) * panels + sides * (2 * panels + 2);
}

bool planner_choose(const struct job_request *request, struct cluster_size cluster, uint64_t seed,
                    struct plan_params *params, struct error *error)
{
    cluster.workers = larger(cluster.workers, 1);
    cluster.threads = larger(cluster.threads, 1);
    *params = (struct plan_params){.split = request->split, .seed = seed, .cluster = cluster};
    if (!choose_method(request, &params->method, error))
        return false;
    if (request->operation == OPERATION_MULTIPLY) {
        if (request->split == SPLIT_AUTO)
            params->split = tiling_best_split(request, cluster);
        params->block_size = request->block_size > 0 ? smaller(request->block_size, DIMENSION_LIMIT)
                                                     : sizes_product_tile(request, cluster);
    } else {
        params->block_size = request->block_size > 0
                                 ? smaller(request->block_size, request->inputs[0].rows)
                                 : sizes_block(request, params);
    }
    double steps = planner_step_bound(request, params);
    if (steps > PLAN_STEP_LIMIT)
        return error_set(error, STATUS_BAD_INPUT,
                         "blocks of %" PRId64 " make about %.2g tasks, past the limit of %d; "
                         "choose a larger --block-size",
                         params->block_size, steps, PLAN_STEP_LIMIT);
    return true;
}

static int64_t prescan_rows(const struct job_request *request)
{
    int64_t rows = builder_input(request, 0).rows;
    return request->operation == OPERATION_MULTIPLY
               ? smaller(larger(rows, builder_input(request, 1).columns), SCAN_ROW_PERIOD)
               : rows;
}

void planner_build(const struct job_request *request, const struct plan_params *params,
                   struct plan *plan)
{
    struct builder builder = {.plan = plan, .request = request, .params = params};
    if (request->operation != OPERATION_MULTIPLY) {
        builder.n = request->inputs[0].rows;
        builder.panels = divide_up(builder.n, params->block_size);
        builder.group = sizes_group(request, params);
    }
    struct rectangle all = {0, 0, larger(prescan_rows(request), CONSTANT_COUNT), PRESCAN_COLUMNS};
    plan->prescan_layout = (struct matrix_layout){all.rows, all.columns, false};
    builder.prescan = plan_source(plan, PLAN_PRESCAN_FILE, plan->prescan_layout, all);

    if (request->operation == OPERATION_MULTIPLY)
        plan_multiply(&builder);
    else if (request->operation == OPERATION_FACTOR)
        plan_factor(&builder);
    else if (request->operation == OPERATION_SOLVE)
        plan_solve(&builder);
    else if (params->method == METHOD_BLOCK_RECURSIVE)
        plan_block_recursive_inverse(&builder);
    else if (params->method == METHOD_CHOLESKY)
        plan_cholesky_inverse(&builder);
    else
        plan_lu_inverse(&builder);
    plan_finish(plan);
}
