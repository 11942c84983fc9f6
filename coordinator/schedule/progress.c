/* What the scheduler can tell about jobs and workers. */
#include "coordinator/schedule/state.h"

#include <assert.h>

static const char *waiting_for(const struct sched_job *job)
{
    if (job->over)
        return NULL;
    if (job->paused_until > 0)
        return "workers to reconnect";
    if (job->best_tier == TIER_ABSENT)
        return job->refusal[0] != '\0' ? "a worker with room for it"
                                       : "a worker: none is connected";
    if (job->best_tier == TIER_SILENT)
        return "a worker: none answers";
    return job->surveyed ? NULL : "its input";
}

struct job_progress scheduler_job_progress(const struct scheduler *scheduler, uint64_t id)
{
    const struct sched_job *job = sched_job_find(scheduler, id);
    assert(job != NULL);
    struct job_progress progress = {.waiting_for = waiting_for(job)};
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        const struct chain *chain = &job->chains[index];
        const struct run *run = chain->former != NULL ? chain->former : chain->run;
        if (run != NULL) {
            progress.flops_done += run->done_flops;
            progress.steps_done += run->done;
        } else if (chain->version != 0) {
            progress.flops_done += chain->flops;
            progress.steps_done += chain_plan(job, index)->step_count;
        }
    }
    return progress;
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
