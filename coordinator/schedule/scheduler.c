/* Events in: each goes to the file that keeps its facts, and then every job settles. */
#include "coordinator/schedule/state.h"

#include <math.h>
#include <stdlib.h>

struct scheduler *scheduler_create(void)
{
    struct scheduler *scheduler = memory_allocate(1, sizeof *scheduler);
    scheduler_slow_pulse(scheduler, 1);
    for (uint32_t number = 1; number <= SCHEDULER_WORKER_LIMIT; number++)
        scheduler->workers[number].tier = TIER_ABSENT;
    return scheduler;
}

void scheduler_slow_pulse(struct scheduler *scheduler, double factor)
{
    scheduler->pulse = factor * HEARTBEAT_MILLISECONDS / 1000;
}

void scheduler_destroy(struct scheduler *scheduler)
{
    if (scheduler == NULL)
        return;
    while (scheduler->jobs.count > 0)
        sched_job_destroy(scheduler->jobs.items[0]);
    for (uint32_t number = 1; number <= scheduler->highest_worker; number++)
        membership_leave(scheduler, number, false);
    free(scheduler->jobs.items);
    free(scheduler->actions.items);
    free(scheduler);
}

/* Ticks come several times a pulse, so a longer gap was the coordinator's own stall. Workers are
 * not charged for it: their heartbeats may be waiting to be read. */
static void advance_clock(struct scheduler *scheduler, double now)
{
    if (scheduler->last_ticket == 0) {
        /* A worker may still answer an earlier coordinator's order: never repeat its tickets. */
        scheduler->last_ticket = 1 + (uint64_t)(now * 1e9);
        scheduler->event_now = now;
    }
    scheduler->now += fmin(fmax(now - scheduler->event_now, 0), scheduler->pulse);
    scheduler->event_now = now;
}

static void take_job_report(struct scheduler *scheduler, uint32_t number,
                            const struct report *report)
{
    struct sched_job *job = sched_job_find(scheduler, report->name.job);
    if (job == NULL || job->over || seat_tier(job, number) == TIER_ABSENT)
        return;
    scheduler->workers[number].progressed_at = scheduler->now;
    bool about_a_block = report->kind == REPORT_ARRIVED || report->kind == REPORT_FETCH_FAILED ||
                         report->kind == REPORT_LOST;
    if (report->kind == REPORT_LOST)
        inventory_strike(job, number, report->name);
    if (report->kind == REPORT_FAILED && number == NODE_COORDINATOR)
        sched_job_fail(job, "%s", report->message);
    else if (report->kind == REPORT_FAILED)
        fitness_bar(job, number, report);
    else if (about_a_block && report->name.position == 0)
        fetch_report(job, number, report);
    else if (number != NODE_COORDINATOR)
        run_report(job, number, report);
}

static void take_report(struct scheduler *scheduler, uint32_t number, const struct report *report)
{
    struct sched_worker *worker = &scheduler->workers[number];
    if (number == NODE_COORDINATOR) {
        take_job_report(scheduler, number, report);
        return;
    }
    if (worker->name == NULL)
        return;
    health_heard(scheduler, number);
    switch (report->kind) {
    case REPORT_HEARTBEAT:
        break;
    case REPORT_HOLDING:
        if (!worker->ready)
            *ARRAY_PUSH(&worker->inventory) =
                (struct holding){report->name, report->stamp, report->outcome, number, 0};
        break;
    case REPORT_READY:
        worker->ready = true;
        health_update_tier(scheduler, number);
        inventory_submit(scheduler, number);
        break;
    case REPORT_LEAVING:
        worker->draining = true;
        health_update_tier(scheduler, number);
        break;
    default:
        if (report->name.job == 0)
            paths_report(scheduler, report);
        else
            take_job_report(scheduler, number, report);
    }
}

static void remove_job(struct sched_job *job)
{
    for (uint32_t number = 1; number <= job->scheduler->highest_worker; number++)
        if (job->seats[number].involved)
            action_order(job, number, ORDER_END_JOB);
    sched_job_destroy(job);
}

static void take_job_event(struct scheduler *scheduler, const struct event *event)
{
    struct sched_job *job = sched_job_find(scheduler, event->job);
    if (job == NULL) {
        if (event->kind == EVENT_JOB_ADDED)
            sched_job_create(scheduler, event->job, &event->job_offer);
    } else if (event->kind == EVENT_JOB_PRESCANNED) {
        job->prescanned = job->reshaped = true;
    } else if (event->kind == EVENT_JOB_REMOVED) {
        remove_job(job);
    }
}

void scheduler_step(struct scheduler *scheduler, const struct event *event)
{
    if (event->worker > SCHEDULER_WORKER_LIMIT)
        return;
    advance_clock(scheduler, event->now);
    switch (event->kind) {
    case EVENT_TICK:
        paths_review(scheduler);
        health_review(scheduler);
        membership_review(scheduler);
        for (size_t i = 0; i < scheduler->jobs.count; i++)
            sched_job_tick(scheduler->jobs.items[i]);
        break;
    case EVENT_WORKER_JOINED:
        membership_join(scheduler, event->worker, &event->worker_offer);
        break;
    case EVENT_WORKER_LEFT:
        membership_leave(scheduler, event->worker, false);
        break;
    case EVENT_REPORT:
        take_report(scheduler, event->worker, event->report);
        break;
    default:
        take_job_event(scheduler, event);
    }
    for (size_t i = 0; i < scheduler->jobs.count; i++)
        sched_job_settle(scheduler->jobs.items[i]);
}
