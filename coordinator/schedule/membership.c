/* Workers coming and going. */
#include "coordinator/schedule/state.h"

#include <inttypes.h>
#include <stdlib.h>

struct head_count membership_count(const struct scheduler *scheduler)
{
    struct head_count count = {0};
    for (uint32_t number = 1; number <= scheduler->highest_worker; number++) {
        const struct sched_worker *worker = &scheduler->workers[number];
        count.ready += worker->ready;
        count.joining += worker->name != NULL && !worker->ready;
    }
    return count;
}

void membership_join(struct scheduler *scheduler, uint32_t number, const struct worker_offer *offer)
{
    if (number == NODE_COORDINATOR || scheduler->workers[number].name != NULL)
        return;
    scheduler->workers[number] =
        (struct sched_worker){.name = memory_copy_text(offer->name),
                              .threads = larger(offer->threads, 1),
                              .memory = offer->memory,
                              .offered_speed = offer->speed > 1e6 ? offer->speed : 1e6,
                              .tier = TIER_ABSENT,
                              .joined_at = scheduler->now,
                              .heard_at = scheduler->now,
                              .progressed_at = scheduler->now};
    scheduler->highest_worker = larger(scheduler->highest_worker, number);
    if (scheduler->usual_speed == 0)
        scheduler->usual_speed = scheduler->workers[number].offered_speed;
}

/* A worker that is not known to be dead could still write to a lent file, at any later time. */
void membership_refuse_stray_writes(struct sched_job *job, uint32_t number)
{
    for (uint32_t block = 0; job->lent && block < job->plan->blocks.count; block++) {
        const struct copy *home = copy_find(job, block, NODE_COORDINATOR);
        if (home != NULL && home->state == COPY_ARRIVING && home->source == number)
            sched_job_fail(job, "worker %s stopped while it was writing the result",
                           job->scheduler->workers[number].name);
    }
}

void membership_leave(struct scheduler *scheduler, uint32_t number, bool evicted)
{
    struct sched_worker *worker = &scheduler->workers[number];
    if (worker->name == NULL)
        return;
    if (!evicted && !worker->silent && !worker->dismissed)
        deaths_count(scheduler, number);
    worker->tier = TIER_ABSENT;
    for (size_t i = 0; i < scheduler->jobs.count; i++) {
        struct sched_job *job = scheduler->jobs.items[i];
        if (evicted)
            membership_refuse_stray_writes(job, number);
        int64_t lost = sched_job_vacate(job, number);
        job->seats[number].barred_until = 0;
        job->seats[number].refusals = 0;
        if (job->spared == number)
            job->spared = NODE_COORDINATOR;
        if (lost > 0 && !job->over)
            action_note(scheduler, job->id, "worker %s lost, %" PRId64 " block%s to recompute",
                        worker->name, lost, lost == 1 ? "" : "s");
    }
    worker->ready = false;
    paths_forget(scheduler, number);
    free(worker->name);
    free(worker->broken_paths.items);
    free(worker->inventory.items);
    *worker = (struct sched_worker){.tier = TIER_ABSENT};
}

static bool job_still_needs(const struct sched_job *job, uint32_t number)
{
    /* With nobody to hand over to, staying would help no one: the input is safe at the coordinator.
     */
    if (job->over || job->best_tier >= TIER_DRAINING)
        return false;
    if (job->paused_until > 0 || job->reshaped)
        return true;
    for (uint32_t block = 0; block < job->plan->blocks.count; block++) {
        const struct copy *copy = copy_find(job, block, number);
        if (run_on(job, block_plan(job, block)->chain, number) != NULL ||
            (copy != NULL && (copy->keeper || copy->readers > 0)))
            return true;
    }
    return false;
}

static void dismiss_if_done(struct scheduler *scheduler, uint32_t number)
{
    for (size_t i = 0; i < scheduler->jobs.count; i++)
        if (job_still_needs(scheduler->jobs.items[i], number))
            return;
    scheduler->workers[number].dismissed = true;
    action_add(scheduler, ACTION_ORDER, 0, number)->order.kind = ORDER_DISMISS;
}

void membership_review(struct scheduler *scheduler)
{
    double lease = scheduler->pulse * LEASE_MILLISECONDS / HEARTBEAT_MILLISECONDS;
    for (uint32_t number = 1; number <= scheduler->highest_worker; number++) {
        const struct sched_worker *worker = &scheduler->workers[number];
        if (worker->name != NULL && scheduler->now - worker->heard_at > lease) {
            action_note(scheduler, 0, "worker %s has not answered for %.0f s: its lease is over",
                        worker->name, lease);
            action_add(scheduler, ACTION_EVICT, 0, number);
            membership_leave(scheduler, number, true);
        } else if (worker->draining && !worker->dismissed) {
            dismiss_if_done(scheduler, number);
        }
    }
}
