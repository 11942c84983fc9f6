/* Which workers can take part in a job, and what becomes of a job that none can. */
#include "coordinator/schedule/state.h"

#include "common/text.h"

#include <math.h>
#include <stdio.h>

/* While others do the work, a worker that had no room is tried again after this long, then after
 * twice that, and so on: each try may cost as much as its death would. */
#define BARRED_PULSES 300
#define MOST_DOUBLINGS 5

/* A job that has nobody else tries again sooner, after as long as it has waited so far. */
#define FIRST_RETRY_PULSES 10
#define LAST_RETRY_PULSES 600

/* A job waits this long for a fit worker, and longer by what it would lose in giving up. */
#define UNFIT_PULSES 100
#define REFUSED_PULSES 50
#define MOST_LOST_PULSES 6000

void fitness_exclude(struct sched_job *job, uint32_t number)
{
    membership_refuse_stray_writes(job, number);
    action_order(job, number, ORDER_END_JOB);
    sched_job_vacate(job, number);
}

void fitness_bar(struct sched_job *job, uint32_t number, const struct report *report)
{
    struct scheduler *scheduler = job->scheduler;
    struct seat *seat = &job->seats[number];
    snprintf(job->refusal, sizeof job->refusal, "worker %.64s cannot go on: %s",
             scheduler->workers[number].name, report->message);
    if (seat->refusals == 0)
        action_note(scheduler, job->id, "%s", job->refusal);
    double pulses = ldexp(BARRED_PULSES, (int)smaller(seat->refusals++, MOST_DOUBLINGS));
    seat->barred_until = report->passing ? scheduler->now + pulses * scheduler->pulse : INFINITY;
    job->refused = !report->passing;
    job->retry_at =
        scheduler->now + fmin(fmax(job->stranded_seconds, FIRST_RETRY_PULSES * scheduler->pulse),
                              LAST_RETRY_PULSES * scheduler->pulse);
    fitness_exclude(job, number);
}

static bool is_too_small(const struct sched_job *job, uint32_t number)
{
    const struct sched_worker *worker = &job->scheduler->workers[number];
    return worker->ready && worker->memory < job->plan->task_bytes;
}

void fitness_measure(struct sched_job *job)
{
    const struct scheduler *scheduler = job->scheduler;
    int64_t largest = 0;
    for (uint32_t number = 1; number <= scheduler->highest_worker; number++)
        if (scheduler->workers[number].ready)
            largest = larger(largest, scheduler->workers[number].memory);
    job->useful_memory = footprint_useful_memory(job->plan->task_bytes, largest);
    if (largest > 0 && largest < job->plan->task_bytes)
        snprintf(job->refusal, sizeof job->refusal,
                 "one task needs %s of memory, and the largest worker has %s: raise --memory or "
                 "lower --block-size",
                 text_bytes(job->plan->task_bytes).text, text_bytes(largest).text);
}

static double timeout(const struct sched_job *job, double pulses)
{
    const struct scheduler *scheduler = job->scheduler;
    double lost = job->accepted_cost / scheduler->usual_speed;
    return pulses * scheduler->pulse + fmin(lost, MOST_LOST_PULSES * scheduler->pulse);
}

/* No worker can take part. Returns whether one might with another plan, or later. */
static bool wait_for_a_worker(struct sched_job *job)
{
    bool hope = false;
    for (uint32_t number = 1; number <= job->scheduler->highest_worker; number++) {
        struct seat *seat = &job->seats[number];
        bool passing = seat->barred_until > 0 && isfinite(seat->barred_until);
        hope |= passing || is_too_small(job, number);
        if (passing)
            seat->barred_until = fmin(seat->barred_until, job->retry_at);
    }
    return hope;
}

void fitness_review(struct sched_job *job)
{
    struct scheduler *scheduler = job->scheduler;
    double seconds = scheduler->now - job->reviewed_at;
    job->reviewed_at = scheduler->now;
    if (job->over || job->paused_until > 0)
        return;
    if (job->best_tier == TIER_ABSENT && job->spared == NODE_COORDINATOR) {
        bool hope = wait_for_a_worker(job);
        job->stranded_seconds += hope || job->refused ? seconds : 0;
        if (hope && job->stranded_seconds > timeout(job, UNFIT_PULSES))
            sched_job_stop(job, ACTION_JOB_UNFIT, "%s", job->refusal);
        else if (!hope && job->refused && job->stranded_seconds > timeout(job, REFUSED_PULSES))
            sched_job_fail(job, "%s", job->refusal);
    }
    for (uint32_t number = 1; number <= scheduler->highest_worker; number++) {
        struct seat *seat = &job->seats[number];
        if (seat->barred_until > 0 && seat->barred_until <= scheduler->now) {
            seat->barred_until = 0;
            job->reshaped = true;
        }
    }
}
