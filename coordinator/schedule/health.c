/* Judges each worker by its heartbeats and its speed. */
#include "coordinator/schedule/state.h"

#include <math.h>
#include <stdlib.h>

/* Times that follow the heartbeat are counted in pulses. */
#define SILENT_PULSES 4
#define RECOVERY_PULSES 3    /* a worker that was silent or late must first behave for this long */
#define SLOW_PULSES 100      /* until a slow worker is tried again */
#define FORGIVING_PULSES 600 /* each offence sooner than this doubles the penalty */
#define STUCK_PULSES 300     /* with a task that could start, and does not */
#define LATE_PULSES 5
#define LATE_FACTOR 5

/* Above this share of the usual speed, a worker just gets fewer lanes. */
#define SLOW_SHARE 0.25
#define EVIDENCE_SECONDS 0.3
#define RECENT_SECONDS 0.5
#define STEADY_SECONDS 3.0
#define FORECAST_SECONDS 60.0
#define ARITHMETIC_SHARE 0.8

/* Until a fetch has been timed: a 10 Gb/s link. */
#define ASSUMED_BANDWIDTH 1e9
#define TIMED_FETCH_BYTES (1 << 20)

static void rate_add(struct rate *rate, double amount, double seconds, double memory)
{
    double fade = memory / (memory + seconds);
    rate->amount = rate->amount * fade + amount;
    rate->seconds = rate->seconds * fade + seconds;
}

/* Little evidence counts for little: it is mixed with `weight` seconds at the `usual` rate. */
static double rate_estimate(struct rate rate, double usual, double weight)
{
    return (rate.amount + usual * weight) / (rate.seconds + weight);
}

void health_measure_step(struct sched_worker *worker, const struct plan_step *step,
                         double thread_seconds)
{
    if (!(thread_seconds >= 0 && isfinite(thread_seconds)))
        return;
    double threads = (double)worker->threads, cost = step->cost;
    worker->proven = true;
    rate_add(&worker->recent, cost, thread_seconds,
             fmax(RECENT_SECONDS * threads, 2 * thread_seconds));
    rate_add(&worker->steady, cost, thread_seconds,
             fmax(STEADY_SECONDS * threads, 10 * thread_seconds));
    if (step->flops >= ARITHMETIC_SHARE * cost)
        rate_add(&worker->arithmetic, cost, thread_seconds,
                 fmax(FORECAST_SECONDS * threads, 10 * thread_seconds));
}

double health_speed(const struct scheduler *scheduler, uint32_t number)
{
    return rate_estimate(scheduler->workers[number].steady, scheduler->usual_speed,
                         EVIDENCE_SECONDS);
}

void health_measure_fetch(struct scheduler *scheduler, uint32_t number, int64_t bytes,
                          double ordered_at)
{
    struct sched_worker *worker = &scheduler->workers[number];
    if (bytes < TIMED_FETCH_BYTES)
        return;
    /* Fetches overlap, so count only the time that no earlier arrival has claimed. */
    double seconds = scheduler->now - fmax(ordered_at, worker->arrival_at);
    worker->arrival_at = scheduler->now;
    rate_add(&worker->bandwidth, (double)bytes, seconds, fmax(STEADY_SECONDS, 10 * seconds));
}

double health_transfer_seconds(const struct scheduler *scheduler, uint32_t number, double bytes)
{
    return bytes / rate_estimate(scheduler->workers[number].bandwidth, ASSUMED_BANDWIDTH, 1e-3);
}

static enum tier tier_of(const struct scheduler *scheduler, const struct sched_worker *worker)
{
    if (!worker->ready)
        return TIER_ABSENT;
    if (worker->silent)
        return TIER_SILENT;
    if (scheduler->now < worker->isolated_until)
        return TIER_ISOLATED;
    if (worker->draining)
        return TIER_DRAINING;
    if (worker->late)
        return TIER_LATE;
    return scheduler->now < worker->shunned_until ? TIER_SHUNNED : TIER_GOOD;
}

void health_update_tier(struct scheduler *scheduler, uint32_t number)
{
    struct sched_worker *worker = &scheduler->workers[number];
    enum tier tier = tier_of(scheduler, worker);
    if (tier == worker->tier)
        return;
    worker->tier = tier;
    for (size_t i = 0; i < scheduler->jobs.count; i++)
        scheduler->jobs.items[i]->reshaped = true;
}

double health_penalty_end(const struct scheduler *scheduler, struct offences *offences,
                          double pulses)
{
    if (scheduler->now - offences->ended_at > FORGIVING_PULSES * scheduler->pulse)
        offences->count = 0;
    double seconds = ldexp(pulses * scheduler->pulse, (int)smaller(offences->count++, 6));
    return offences->ended_at = scheduler->now + seconds;
}

/* Short pauses and slowness are counted apart, or many of the one would punish the other for long.
 */
static void shun(struct scheduler *scheduler, struct sched_worker *worker, bool slow)
{
    double end = slow ? health_penalty_end(scheduler, &worker->slowdowns, SLOW_PULSES)
                      : health_penalty_end(scheduler, &worker->pauses, RECOVERY_PULSES);
    worker->shunned_until = fmax(worker->shunned_until, end);
}

void health_heard(struct scheduler *scheduler, uint32_t number)
{
    struct sched_worker *worker = &scheduler->workers[number];
    worker->heard_at = scheduler->now;
    if (!worker->silent)
        return;
    if (worker->pauses.count == 0)
        action_note(scheduler, 0, "worker %s answers again", worker->name);
    worker->silent = false;
    shun(scheduler, worker, false);
    health_update_tier(scheduler, number);
}

static bool could_start(const struct sched_job *job, const struct run *run)
{
    const struct plan_step *step = step_plan(job, run->chain, run->done);
    for (uint32_t i = 0; i < step->operand_count; i++)
        if (copy_find(job, step->operands[i], run->worker)->state != COPY_HELD)
            return false;
    return !run->awaiting;
}

/* Adds overdue tasks to `rate` as if they ended now, and returns whether one is late. */
static bool watch_tasks(const struct sched_job *job, uint32_t number, struct rate *rate)
{
    const struct scheduler *scheduler = job->scheduler;
    const struct sched_worker *worker = &scheduler->workers[number];
    const struct seat *seat = &job->seats[number];
    bool idle = worker->running == 0 &&
                scheduler->now - worker->progressed_at > STUCK_PULSES * scheduler->pulse;
    bool late = false;
    for (size_t i = 0; i < seat->leases.count; i++) {
        const struct run *run = seat->leases.items[i].run;
        if (seat->leases.items[i].position != run->done)
            continue;
        if (!run->started) {
            late |= idle && could_start(job, run);
            continue;
        }
        double cost = step_plan(job, run->chain, run->done)->cost;
        double expected = cost / health_speed(scheduler, number);
        double elapsed = scheduler->now - run->started_at;
        late |= elapsed > LATE_FACTOR * expected + LATE_PULSES * scheduler->pulse;
        if (elapsed > 2 * expected) {
            rate->amount += cost;
            rate->seconds += elapsed;
        }
    }
    return late;
}

static void review_pace(struct scheduler *scheduler, uint32_t number)
{
    struct sched_worker *worker = &scheduler->workers[number];
    struct rate rate = worker->recent;
    bool late = false;
    for (size_t i = 0; i < scheduler->jobs.count; i++)
        late |= watch_tasks(scheduler->jobs.items[i], number, &rate);
    if (late && !worker->late && worker->tier == TIER_GOOD)
        action_note(scheduler, 0, "worker %s is late with a task", worker->name);
    if (late && !worker->late)
        worker->proven = false;
    /* If the task was merely taken away, the worker may well be hung still. */
    if (!late && worker->late)
        shun(scheduler, worker, !worker->proven);
    worker->late = late;

    if (worker->slow && scheduler->now >= worker->shunned_until) {
        /* It has had no work to be measured by, so it starts with a clean record. */
        worker->slow = false;
        worker->recent = worker->steady = (struct rate){0};
    } else if (!worker->slow && worker->tier == TIER_GOOD && rate.seconds >= EVIDENCE_SECONDS) {
        double share = rate_estimate(rate, scheduler->usual_speed, 0.02) / scheduler->usual_speed;
        worker->slow = share < SLOW_SHARE && scheduler->highest_worker > 1;
        if (worker->slow) {
            shun(scheduler, worker, true);
            action_note(scheduler, 0, "worker %s runs at %.0f%% of the usual speed: its work moves",
                        worker->name, 100 * share);
        }
    }
}

static int compare_speeds(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* The median over the workers; of two, the faster. Measurements outrank the workers' own guesses.
 */
static void update_usual_speed(struct scheduler *scheduler)
{
    double speeds[SCHEDULER_WORKER_LIMIT];
    size_t count = 0;
    for (int measured = 1; measured >= 0 && count == 0; measured--) {
        for (uint32_t number = 1; number <= scheduler->highest_worker; number++) {
            const struct sched_worker *worker = &scheduler->workers[number];
            if (worker->name != NULL && (!measured || worker->recent.seconds > 0.02))
                speeds[count++] = measured ? worker->recent.amount / worker->recent.seconds
                                           : worker->offered_speed;
        }
    }
    qsort(speeds, count, sizeof *speeds, compare_speeds);
    if (count > 0)
        scheduler->usual_speed = speeds[count / 2];
}

void health_review(struct scheduler *scheduler)
{
    update_usual_speed(scheduler);
    for (uint32_t number = 1; number <= scheduler->highest_worker; number++) {
        struct sched_worker *worker = &scheduler->workers[number];
        if (!worker->ready)
            continue;
        if (!worker->silent &&
            scheduler->now - worker->heard_at > SILENT_PULSES * scheduler->pulse) {
            worker->silent = true;
            if (worker->tier == TIER_GOOD && worker->runs > 0)
                action_note(scheduler, 0, "worker %s is silent: its work is started elsewhere too",
                            worker->name);
        }
        /* Time in which it was not heard says nothing about its tasks. */
        if (scheduler->now - worker->heard_at < 1.5 * scheduler->pulse)
            review_pace(scheduler, number);
        health_update_tier(scheduler, number);
    }
}
