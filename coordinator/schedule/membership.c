/* Workers coming and going. */
#include "coordinator/schedule/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Workers may die under one task this many times before it is taken for the cause. */
enum {
    FATALITY_LIMIT = 3
};

void membership_join(struct scheduler *scheduler, uint32_t number, const struct worker_offer *offer)
{
    if (number == HOME || scheduler->workers[number].name != NULL)
        return;
    scheduler->workers[number] =
        (struct sched_worker){.name = memory_copy_text(offer->name),
                              .threads = larger(offer->threads, 1),
                              .memory = offer->memory,
                              .offered_speed = offer->speed > 1e6 ? offer->speed : 1e6,
                              .tier = TIER_ABSENT,
                              .heard_at = scheduler->now,
                              .progressed_at = scheduler->now};
    scheduler->highest_worker = larger(scheduler->highest_worker, number);
    if (scheduler->usual_speed == 0)
        scheduler->usual_speed = scheduler->workers[number].offered_speed;
}

static void blame_running_tasks(struct sched_job *job, uint32_t number)
{
    const struct seat *seat = &job->seats[number];
    /* A crash can outrun REPORT_STARTED. From now on, this job's tasks wait for it to leave. */
    job->announce |= seat->leases.count > 0;
    for (size_t i = 0; i < seat->leases.count; i++) {
        const struct run *run = seat->leases.items[i].run;
        if (!run->started || seat->leases.items[i].position != run->done)
            continue;
        struct chain *chain = &job->chains[run->chain];
        chain->fatalities = chain->fatal_position == run->done ? chain->fatalities + 1 : 1;
        chain->fatal_position = run->done;
        if (chain->fatalities >= FATALITY_LIMIT)
            sched_job_fail(job,
                           "%d workers died while running the same task (step %" PRIu32
                           " of chain %" PRIu32 "), the last being %s: see its log, and check that "
                           "its --memory is really free",
                           FATALITY_LIMIT, run->done, run->chain,
                           job->scheduler->workers[number].name);
    }
}

/* A worker that is not known to be dead could still write to a lent file, at any later time. */
static void refuse_stray_writes(struct sched_job *job, uint32_t number)
{
    for (uint32_t block = 0; job->lent && block < job->plan->blocks.count; block++) {
        const struct copy *home = copy_find(job, block, HOME);
        if (home != NULL && home->state == COPY_ARRIVING && home->source == number)
            sched_job_fail(job, "worker %s stopped while it was writing the result",
                           job->scheduler->workers[number].name);
    }
}

static void forget_paths_to(struct scheduler *scheduler, uint32_t source)
{
    for (uint32_t number = HOME; number <= scheduler->highest_worker; number++) {
        struct sched_worker *worker = &scheduler->workers[number];
        for (size_t i = worker->broken_paths.count; i-- > 0;)
            if (worker->broken_paths.items[i].source == source)
                worker->broken_paths.items[i] =
                    worker->broken_paths.items[--worker->broken_paths.count];
        if (worker->broken_paths.count == 0) {
            free(worker->broken_paths.items);
            worker->broken_paths.items = NULL;
        }
    }
}

void membership_leave(struct scheduler *scheduler, uint32_t number, bool evicted)
{
    struct sched_worker *worker = &scheduler->workers[number];
    if (worker->name == NULL)
        return;
    bool died = !evicted && !worker->silent && !worker->dismissed;
    worker->tier = TIER_ABSENT;
    for (size_t i = 0; i < scheduler->jobs.count; i++) {
        struct sched_job *job = scheduler->jobs.items[i];
        if (died)
            blame_running_tasks(job, number);
        if (evicted)
            refuse_stray_writes(job, number);
        int64_t lost = sched_job_vacate(job, number);
        job->seats[number].barred = false;
        if (lost > 0 && !job->over)
            action_note(scheduler, job->id, "worker %s lost, %" PRId64 " block%s to recompute",
                        worker->name, lost, lost == 1 ? "" : "s");
    }
    free(worker->name);
    free(worker->broken_paths.items);
    free(worker->inventory.items);
    *worker = (struct sched_worker){.tier = TIER_ABSENT};
    forget_paths_to(scheduler, number);
}

void membership_bar(struct sched_job *job, uint32_t number, const char *reason)
{
    if (number == HOME) {
        sched_job_fail(job, "%s", reason);
        return;
    }
    snprintf(job->refusal, sizeof job->refusal, "worker %.64s cannot go on: %s",
             job->scheduler->workers[number].name, reason);
    action_note(job->scheduler, job->id, "%s", job->refusal);
    refuse_stray_writes(job, number);
    action_order(job, number, ORDER_END_JOB);
    job->seats[number].barred = job->refused = true;
    sched_job_vacate(job, number);
}

static bool job_still_needs(const struct sched_job *job, uint32_t number)
{
    /* With nobody to hand over to, staying would help no one: the input is safe at HOME. */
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
