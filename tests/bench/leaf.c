/* leaf N WORKERS THREADS PLACE: how well the last two steps of the LU panel at PLACE, from 0 to 1,
 * would spread over a large pool. The real kernels run on one thread, cut up as for THREADS. Each
 * piece is timed and booked to the thread that would be free first. Prints JSON. */
#include "common/machine.h"
#include "common/random.h"
#include "coordinator/simulation/simulation.h"
#include "linalg/kernel_call.h"
#include "linalg/kernels/kernel.h"
#include "linalg/planner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_THREADS = 128
};

struct stopwatch {
    struct executor executor;
    double shared_seconds, shared_span; /* of the calls with several pieces */
    int64_t joins;
};

static void time_pieces(struct executor *executor, int64_t count, void (*body)(void *, int64_t),
                        void *context)
{
    struct stopwatch *watch = (struct stopwatch *)executor;
    double busy[MOST_THREADS] = {0}, span = 0;
    for (int64_t piece = 0; piece < count; piece++) {
        int freest = 0;
        for (int i = 1; i < executor->threads; i++)
            freest = busy[i] < busy[freest] ? i : freest;
        double start = machine_seconds();
        body(context, piece);
        double seconds = machine_seconds() - start;
        watch->shared_seconds += seconds;
        busy[freest] += seconds;
        span = fmax(span, busy[freest]);
    }
    watch->shared_span += span;
    watch->joins++;
}

/* Small entries, so that a triangle of them is well conditioned. Each header holds a pivot. */
static double *random_block(struct shape shape, uint64_t *seed)
{
    double *values = aligned_alloc(64, divide_up(shape_bytes(shape), 64) * 64);
    if (values == NULL)
        abort();
    for (int64_t i = 0; i < shape.columns * shape.ld; i++)
        values[i] = ((double)random_below(seed, 1 << 30) - (1 << 29)) * 1e-12;
    for (int64_t j = 0; j < shape.columns; j++)
        memcpy(values + j * shape.ld,
               &(struct column_header){.pivot = (int32_t)random_below(seed, shape.rows)},
               sizeof(struct column_header));
    return values;
}

static void time_step(const char *name, const struct task *task, const struct kernel_blocks *blocks,
                      int threads)
{
    struct stopwatch watch = {.executor = {time_pieces, threads}};
    struct outcome outcome;
    struct error error;
    double start = machine_seconds();
    if (!kernel_run(task, blocks, &watch.executor, &outcome, &error) || outcome.halts)
        abort();
    double seconds = machine_seconds() - start, serial = seconds - watch.shared_seconds;
    printf("\"%s\": {\"cost\": %g, \"seconds\": %g, \"serial\": %g, \"span\": %g, \"joins\": %g, "
           "\"allowed\": %g}, ",
           name, task->cost, seconds, serial, serial + watch.shared_span, (double)watch.joins,
           simulation_lost_seconds(task, threads));
}

static void time_panel(const struct plan *plan, const struct plan_chain *chain, int threads)
{
    uint64_t seed = 1;
    const struct plan_step *leaf = &plan->steps.items[chain->first_step + chain->step_count - 1];
    const struct plan_step *update = leaf - 1;
    struct task task = {
        .cost = update->cost, .call = update->call, .state = chain->state, .operand_count = 1};
    task.operands[0].shape = plan->blocks.items[update->operands[0]].shape;
    double *factor = random_block(task.operands[0].shape, &seed);
    struct kernel_blocks blocks = {random_block(task.state, &seed), {factor}, {NULL}};
    time_step("update", &task, &blocks, threads);
    free(factor);

    task = (struct task){.cost = leaf->cost,
                         .call = leaf->call,
                         .state = chain->state,
                         .output_count = chain->output_count};
    for (uint32_t i = 0; i < task.output_count; i++) {
        task.outputs[i].shape = plan->blocks.items[chain->first_output + i].shape;
        blocks.outputs[i] = random_block(task.outputs[i].shape, &seed);
    }
    time_step("leaf", &task, &blocks, threads);
    for (uint32_t i = 0; i < task.output_count; i++)
        free(blocks.outputs[i]);
    free(blocks.state);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return STATUS_BAD_INPUT;
    int64_t n = strtol(argv[1], NULL, 10);
    struct cluster_size cluster = {strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10),
                                   INT64_C(256) << 30};
    struct job_request request = {OPERATION_INVERT, METHOD_LU,
                                  .inputs = {{n, n, false, ELEMENT_FLOAT64}}};
    struct plan_params params;
    struct error error;
    if (!kernel_start(&(double){0}, &error) ||
        !planner_choose(&request, cluster, 1, &params, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return error.status;
    }
    struct plan plan = {0};
    planner_build(&request, &params, &plan);
    int64_t last = divide_up(n, params.block_size) - 1;
    int64_t panel = larger(1, (int64_t)(strtod(argv[4], NULL) * (double)last));
    if (panel > last || cluster.threads > MOST_THREADS)
        return STATUS_BAD_INPUT;
    printf("{");
    time_panel(&plan, &plan.chains.items[panel], (int)cluster.threads);
    printf("\"rows\": %g, \"columns\": %g}\n", (double)(n - panel * params.block_size),
           (double)params.block_size);
    plan_free(&plan);
    return 0;
}
