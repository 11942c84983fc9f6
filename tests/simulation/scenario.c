#include "tests/simulation/scenario.h"

#include "common/random.h"
#include "coordinator/plan/planner.h"

#include <assert.h>
#include <string.h>

enum {
    MOST_WORKERS = 6,
    MOST_JOBS = 2,
    MOST_FAULTS = 14
};

#define GIB (INT64_C(1) << 30)

static void build(const struct job_request *request, int64_t workers, struct plan *plan)
{
    struct recipe recipe;
    struct error error;
    bool chosen =
        job_check(request, &error) &&
        planner_choose(request, (struct cluster_size){workers, 1, 64 * GIB}, 1, &recipe, &error);
    assert(chosen);
    planner_build(request, &recipe, plan);
}

void scenario_inverse(int64_t order, int64_t block_size, int64_t workers, struct plan *plan)
{
    struct job_request request = {
        .inputs = {{order, order, true}}, .scale = 1, .block_size = block_size};
    build(&request, workers, plan);
}

static void build_product_plan(uint64_t *random, int64_t workers, struct plan *plan)
{
    int64_t order = 600 + (int64_t)random_below(random, 200);
    struct job_request request = {.operation = OPERATION_INVERT,
                                  .inputs = {{order, order, true}, {order, order / 2, true}},
                                  .scale = 1,
                                  .block_size = order / (1 + (int64_t)random_below(random, 5))};
    request.operation = random_below(random, 2) ? OPERATION_INVERT : random_below(random, 4);
    request.symmetric = request.operation <= OPERATION_SOLVE && random_below(random, 4) == 0;
    if (request.operation == OPERATION_INVERT && random_below(random, 5) == 0) {
        request.method = METHOD_BLOCK_RECURSIVE;
        request.block_size = larger(request.block_size, order / 2);
    }
    if (request.operation == OPERATION_MULTIPLY)
        request.split = random_below(random, SPLIT_GRID + 1);
    build(&request, workers, plan);
}

/* A DAG with no pattern, for what no planner happens to produce. */
static void build_random_plan(uint64_t *random, struct plan *plan)
{
    struct matrix_layout layout = {1000, 1000, true};
    for (uint32_t file = 0; file <= PLAN_SURVEY_FILE; file++)
        plan_source(plan, file, layout, (struct rectangle){0, 0, 100, 1000});
    uint32_t chains = 2 + random_below(random, 14);
    for (uint32_t chain = 0; chain < chains; chain++) {
        struct shape shape = {1 + (int64_t)random_below(random, 300), 1000, 1000};
        uint32_t known = plan->blocks.count;
        plan_chain(plan, random_below(random, 8), shape);
        for (uint32_t steps = 1 + random_below(random, 6); steps > 0; steps--) {
            struct plan_step step = {.operand_count = random_below(random, STEP_OPERANDS + 1),
                                     .priority = random_below(random, 20),
                                     .flops = 1e7F * (float)(1 + random_below(random, 20))};
            step.cost = step.flops;
            uint32_t first = random_below(random, known);
            for (uint32_t i = 0; i < step.operand_count; i++)
                step.operands[i] = (first + i) % known;
            plan_step(plan, step);
        }
        for (uint32_t outputs = 1 + random_below(random, 2); outputs > 0; outputs--)
            plan_output(plan, shape,
                        random_below(random, 16) | (chain + 3 >= chains ? BLOCK_RESULT : 0),
                        (struct placement){0});
    }
    plan_finish(plan);
}

static double between(uint64_t *random, double low, double high)
{
    return low * pow(high / low, random_uniform(random));
}

static struct fault random_fault(uint64_t *random, uint32_t workers)
{
    static const double speeds[] = {0, 0.1, 0.5, 1};
    struct fault fault = {.kind = random_below(random, FAULT_HEAL + 1),
                          .machine = random_below(random, workers + 1),
                          .peer = 1 + random_below(random, workers),
                          .amount = speeds[random_below(random, COUNT_OF(speeds))]};
    return fault;
}

/* Some faults are left in place: one sound worker and the coordinator must be enough. */
static void stop_the_faults(struct simulation *world, uint64_t *random, uint32_t workers,
                            struct hardware hardware)
{
    static const enum fault_kind cures[] = {FAULT_START, FAULT_CONTINUE, FAULT_SPEED, FAULT_HEAL};
    bool cure_all = random_below(random, 2);
    for (uint32_t machine = HOME; machine <= (cure_all ? workers : HOME); machine++)
        for (size_t i = 0; i < COUNT_OF(cures); i++)
            simulation_inject(world, (struct fault){cures[i], machine, 0, 1});
    simulation_add_worker(world, hardware);
}

/* Giving up is right only when the faults leave no other way. */
static bool failure_is_fair(const struct simulated_job *job, const int counts[FAULT_HEAL + 1])
{
    if (strstr(job->failure, "scratch disk") != NULL)
        return counts[FAULT_NO_ROOM] > 0;
    if (strstr(job->failure, "workers died") != NULL)
        return counts[FAULT_KILL] + counts[FAULT_DISCONNECT] >= 3;
    return job->lent && strstr(job->failure, "writing") != NULL;
}

static bool check_end(struct simulation *world, const struct simulated_job *jobs, size_t job_count,
                      const int counts[FAULT_HEAL + 1], struct error *error)
{
    for (size_t i = 0; i < job_count; i++) {
        if (!jobs[i].ended)
            return error_set(error, STATUS_FAILED, "job %zu hangs", i + 1);
        if (jobs[i].failed && !failure_is_fair(&jobs[i], counts))
            return error_set(error, STATUS_FAILED, "job %zu failed: %s", i + 1, jobs[i].failure);
    }
    for (uint32_t machine = 1; machine <= (uint32_t)counts[FAULT_START]; machine++) {
        simulation_inject(world, (struct fault){.kind = FAULT_CONTINUE, .machine = machine});
        simulation_inject(world, (struct fault){FAULT_SPEED, machine, 0, 1000});
    }
    if (!simulation_run(world, 0.5, error))
        return false;
    if (simulation_block_count(world) > 0)
        return error_set(error, STATUS_FAILED, "blocks are left on the workers");
    return true;
}

bool scenario_run(uint64_t seed, struct error *error)
{
    uint64_t random = random_mix(seed, 0);
    struct simulation *world =
        simulation_create(&(struct simulation_settings){.seed = seed,
                                                        .latency = between(&random, 1e-5, 3e-2),
                                                        .jitter = random_uniform(&random),
                                                        .bandwidth = between(&random, 1e7, 1e10),
                                                        .file_speed = 1e8,
                                                        .audit = true});
    uint32_t workers = 1 + random_below(&random, MOST_WORKERS);
    uint32_t roundings = 1 + random_below(&random, 3);
    struct hardware hardware = {0};
    for (uint32_t i = 0; i < workers; i++) {
        hardware = (struct hardware){1 + (int64_t)random_below(&random, 3), GIB,
                                     between(&random, 2e8, 1e9), random_below(&random, roundings)};
        simulation_add_worker(world, hardware);
    }
    bool sound = simulation_run(world, between(&random, 1e-4, 0.2), error);

    struct plan plans[MOST_JOBS] = {0};
    struct simulated_job jobs[MOST_JOBS] = {0};
    size_t job_count = 1 + (random_below(&random, 4) == 0);
    for (size_t i = 0; i < job_count; i++) {
        if (random_below(&random, 2))
            build_product_plan(&random, workers, &plans[i]);
        else
            build_random_plan(&random, &plans[i]);
        jobs[i] = (struct simulated_job){.plan = &plans[i],
                                         .lent = random_below(&random, 5) == 0,
                                         .input_seconds = between(&random, 1e-3, 0.5)};
        simulation_submit(world, &jobs[i]);
    }

    int counts[FAULT_HEAL + 1] = {0};
    double gap = between(&random, 0.05, 3);
    for (uint64_t faults = random_below(&random, MOST_FAULTS); sound && faults > 0; faults--) {
        sound = simulation_run(world, gap * between(&random, 0.02, 2), error);
        struct fault fault = random_fault(&random, workers);
        counts[fault.kind]++;
        simulation_inject(world, fault);
        /* Often the machine comes back, sooner or later than its lease ends. */
        if (sound && (fault.kind == FAULT_KILL || fault.kind == FAULT_STOP) &&
            random_below(&random, 2)) {
            sound = simulation_run(world, between(&random, 0.01, 15), error);
            fault.kind = fault.kind == FAULT_KILL ? FAULT_START : FAULT_CONTINUE;
            simulation_inject(world, fault);
        }
    }
    stop_the_faults(world, &random, workers, hardware);
    counts[FAULT_START] = (int)workers + 1;
    bool unfinished = !jobs[0].ended || !jobs[job_count - 1].ended;
    sound = sound && simulation_run(world, unfinished ? 600 : 0, error) &&
            check_end(world, jobs, job_count, counts, error);
    simulation_destroy(world);
    for (size_t i = 0; i < job_count; i++)
        plan_free(&plans[i]);
    return sound;
}
