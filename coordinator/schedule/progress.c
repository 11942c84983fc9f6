/* What the scheduler can tell about jobs and workers. */
#include "coordinator/schedule/state.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>

static const char *want_of_a_worker(struct sched_job *job)
{
    if (job->spared != NODE_COORDINATOR)
        return "another worker: some have died under this job, so it is kept off the last one";
    if (membership_count(job->scheduler).ready == 0)
        return "a worker: none is connected";
    snprintf(job->waiting_for, sizeof job->waiting_for, "a worker with room for it (%s)",
             job->refusal);
    return job->waiting_for;
}

static const char *waiting_for(struct sched_job *job)
{
    if (job->over)
        return NULL;
    if (job->paused_until > 0)
        return "workers to reconnect";
    if (job->best_tier == TIER_ABSENT)
        return want_of_a_worker(job);
    if (job->best_tier == TIER_SILENT)
        return "a worker: none answers";
    return job->prescanned ? NULL : "its input";
}

void progress_update(struct sched_job *job, uint32_t index)
{
    struct chain *chain = &job->chains[index];
    const struct run *run = chain->former != NULL ? chain->former : chain->run;
    double flops = chain->version != 0 ? chain->flops : 0;
    int64_t steps = chain->version != 0 ? chain_plan(job, index)->step_count : 0;
    if (run != NULL) {
        flops = run->done_flops;
        steps = run->done;
    }
    job->flops_done += flops - chain->flops_done;
    job->steps_done += steps - chain->steps_done;
    chain->flops_done = flops;
    chain->steps_done = steps;
}

struct job_progress scheduler_job_progress(const struct scheduler *scheduler, uint64_t id)
{
    struct sched_job *job = sched_job_find(scheduler, id);
    assert(job != NULL);
    return (struct job_progress){fmin(fmax(job->flops_done, 0), job->plan->flops), job->steps_done,
                                 waiting_for(job)};
}

const struct outcome *scheduler_job_outcomes(const struct scheduler *scheduler, uint64_t id)
{
    const struct sched_job *job = sched_job_find(scheduler, id);
    assert(job != NULL);
    return job->outcomes;
}

struct worker_progress scheduler_worker_progress(const struct scheduler *scheduler, uint32_t number)
{
    static const char *const standings[] = {
        [TIER_GOOD] = "ready",        [TIER_SHUNNED] = "slow",         [TIER_LATE] = "slow",
        [TIER_DRAINING] = "draining", [TIER_ISOLATED] = "unreachable", [TIER_SILENT] = "silent",
        [TIER_ABSENT] = "joining"};
    const struct sched_worker *worker = &scheduler->workers[number];
    struct rate bandwidth = worker->bandwidth, speed = worker->arithmetic;
    return (struct worker_progress){
        .standing = standings[worker->tier],
        .speed = speed.seconds > 0.05 ? speed.amount / speed.seconds : worker->offered_speed,
        .bandwidth = bandwidth.seconds > 0 ? bandwidth.amount / bandwidth.seconds : 0,
        .leases = worker->leases,
        .running = worker->running};
}
