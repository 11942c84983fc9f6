/* Tells a job that kills its workers from one whose workers merely die.
 *
 * A crash follows a task: workers die at the same point of the same step. Lack of memory follows
 * the bytes: they die while holding about as much as any has survived, their replacements do the
 * same, and the job gets no further. Deaths by chance fit neither pattern for long.
 *
 * A job under suspicion is kept off one worker, so that it cannot take the whole cluster. */
#include "coordinator/schedule/state.h"

#include "common/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    FATALITY_LIMIT = 3,
    DOUBTFUL_FATALITY_LIMIT = 6,
    DEATH_LIMIT = 6,
    WAVE_LIMIT = 4,
    SUSPICIOUS_WAVES = 2,
    LIGHTER_LIMIT = 3,
    DOUBT_WEIGHT = 3,
    MOST_DOUBT = 8
};

#define ALIKE_BYTES 1.3         /* amounts within this factor count as the same */
#define ALIKE_SECONDS_SHARE 0.2 /* likewise of times into a step, give or take a pulse */
#define HEADWAY_SHARE 0.01      /* of the job's flops: it clears the job of running out of memory */
#define SPARED_PULSES 100       /* that a job waits if only the spared worker is left */

const struct schema death_record_schema = SCHEMA(
    struct death_record, FIELD_SIGNED(struct death_record, deaths),
    FIELD_SIGNED(struct death_record, waves), FIELD_SIGNED(struct death_record, bytes),
    FIELD_DOUBLE(struct death_record, progress), FIELD_SIGNED(struct death_record, recent_deaths),
    FIELD_SIGNED(struct death_record, lighter_deaths),
    FIELD_SIGNED(struct death_record, lighter_bytes), FIELD_SIGNED(struct death_record, fatal_step),
    FIELD_SIGNED(struct death_record, fatalities), FIELD_DOUBLE(struct death_record, fatal_seconds),
    FIELD_BOOL(struct death_record, doubtful), FIELD_SIGNED(struct death_record, total_deaths),
    FIELD_SIGNED(struct death_record, most_workers));

/* With `leniency`, whether that many more deaths could convict it. */
static bool task_is_guilty(const struct death_record *record, int leniency)
{
    return record->fatalities + leniency >=
           (record->doubtful ? DOUBTFUL_FATALITY_LIMIT : FATALITY_LIMIT);
}

static bool size_is_guilty(const struct death_record *record, int leniency)
{
    /* Where workers die in other ways too, some will fit the pattern by chance. */
    int64_t others = smaller(record->recent_deaths - record->deaths, MOST_DOUBT);
    return record->deaths + leniency >= larger(DEATH_LIMIT, DOUBT_WEIGHT * others) &&
           record->waves + leniency >= WAVE_LIMIT;
}

static bool is_suspect(const struct death_record *record)
{
    return record->fatalities + 1 >= FATALITY_LIMIT || record->waves >= SUSPICIOUS_WAVES ||
           record->deaths >= larger(record->most_workers, 2);
}

static void publish(struct sched_job *job)
{
    action_add(job->scheduler, ACTION_DEATHS, job->id, NODE_COORDINATOR)->deaths = job->deaths;
    job->reshaped = true;
}

static void fail(struct sched_job *job)
{
    const struct death_record *record = &job->deaths;
    if (task_is_guilty(record, 0) || !size_is_guilty(record, 1))
        sched_job_fail(
            job,
            "%" PRId64 " workers died while running the same task (number %" PRId64
            " of the plan): see their logs, and check that their --memory is really free",
            record->fatalities, record->fatal_step);
    else
        sched_job_fail(job,
                       "%" PRId64 " workers died while each held about %s of the job, and it got "
                       "no further: see their logs, and check that their --memory is really free",
                       record->deaths, text_bytes(record->bytes).text);
}

/* The job's bytes on each worker, by its number: states, and unshelved copies that have got as far
 * as `least`. */
static int64_t *weigh_workers(const struct sched_job *job, enum copy_state least)
{
    int64_t *bytes = memory_allocate(job->scheduler->highest_worker + 1, sizeof *bytes);
    for (uint32_t block = 0; block < job->plan->blocks.count; block++) {
        for (size_t i = 0; i < job->blocks[block].copies.count; i++) {
            const struct copy *copy = &job->blocks[block].copies.items[i];
            if (copy->worker != NODE_COORDINATOR && copy->state >= least && !copy->shelved)
                bytes[copy->worker] += shape_bytes(block_plan(job, block)->shape);
        }
    }
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        const struct run *runs[] = {job->chains[index].run, job->chains[index].former};
        for (size_t i = 0; i < COUNT_OF(runs); i++)
            if (runs[i] != NULL && !runs[i]->awaiting && (runs[i]->done > 0 || runs[i]->started))
                bytes[runs[i]->worker] += shape_bytes(chain_plan(job, index)->state);
    }
    return bytes;
}

/* Headway clears the job, and so does a worker that outgrows those that died. */
static bool seek_alibi(struct sched_job *job)
{
    struct death_record *record = &job->deaths;
    if (record->bytes == 0)
        return false;
    int64_t *bytes = weigh_workers(job, COPY_HELD), most = 0;
    for (uint32_t number = 1; number <= job->scheduler->highest_worker; number++)
        most = larger(most, bytes[number]);
    free(bytes);
    if (job->flops_done > record->progress + HEADWAY_SHARE * job->plan->flops)
        record->bytes = record->recent_deaths = 0;
    else if ((double)most > ALIKE_BYTES * (double)record->bytes)
        record->bytes = most;
    else
        return false;
    record->deaths = record->waves = 0;
    return true;
}

/* A death far below the others is put down to chance, unless it keeps happening at one amount. */
static bool is_too_light(struct death_record *record, int64_t bytes)
{
    if (ALIKE_BYTES * (double)bytes < (double)record->bytes) {
        bool alike = ALIKE_BYTES * (double)smaller(bytes, record->lighter_bytes) >=
                     (double)larger(bytes, record->lighter_bytes);
        record->lighter_deaths = alike ? record->lighter_deaths + 1 : 1;
        record->lighter_bytes = bytes;
        if (record->lighter_deaths < LIGHTER_LIMIT)
            return true;
        record->bytes = bytes;
    }
    record->lighter_deaths = 0;
    return false;
}

static void blame_size(struct sched_job *job, uint32_t number, int64_t bytes)
{
    struct death_record *record = &job->deaths;
    seek_alibi(job);
    if (record->bytes == 0) {
        record->bytes = bytes;
        record->progress = job->flops_done;
    }
    record->recent_deaths++;
    if (is_too_light(record, bytes))
        return;
    if (record->deaths++ == 0 || job->scheduler->workers[number].joined_at >= job->wave_at) {
        record->waves++;
        job->wave_at = job->scheduler->now;
    }
}

/* As the record counts steps. */
static int64_t step_number(const struct sched_job *job, const struct run *run)
{
    return 1 + (int64_t)chain_plan(job, run->chain)->first_step + run->done;
}

static void blame_task(struct sched_job *job, const struct run *run)
{
    struct chain *chain = &job->chains[run->chain];
    double seconds = job->scheduler->now - run->started_at, before = chain->fatal_seconds;
    bool alike = fabs(seconds - before) <=
                 ALIKE_SECONDS_SHARE * fmax(seconds, before) + job->scheduler->pulse;
    chain->fatalities = chain->fatal_position == run->done ? chain->fatalities + 1 : 1;
    bool survived = run->done < chain->furthest;
    bool other_causes = job->deaths.total_deaths - chain->fatalities >= FATALITY_LIMIT;
    chain->doubtful =
        survived || other_causes || (chain->fatalities > 1 && (chain->doubtful || !alike));
    chain->fatal_position = run->done;
    chain->fatal_seconds = (float)seconds;
    struct death_record *record = &job->deaths;
    if (chain->fatalities > record->fatalities) {
        record->fatal_step = step_number(job, run);
        record->fatalities = chain->fatalities;
        record->fatal_seconds = seconds;
        record->doubtful = chain->doubtful;
    }
}

static void blame_running_tasks(struct sched_job *job, uint32_t number)
{
    const struct seat *seat = &job->seats[number];
    /* A crash can outrun REPORT_STARTED. From now on, this job's tasks wait for it to leave. */
    job->announce |= seat->leases.count > 0;
    for (size_t i = 0; i < seat->leases.count; i++) {
        const struct run *run = seat->leases.items[i].run;
        if (run->started && seat->leases.items[i].position == run->done)
            blame_task(job, run);
    }
}

void deaths_count(struct scheduler *scheduler, uint32_t number)
{
    struct sched_job *heaviest = NULL;
    int64_t most = 0;
    for (size_t i = 0; i < scheduler->jobs.count; i++) {
        struct sched_job *job = scheduler->jobs.items[i];
        int64_t *bytes = weigh_workers(job, COPY_ARRIVING);
        if (bytes[number] > most && !job->over) {
            heaviest = job;
            most = bytes[number];
        }
        free(bytes);
    }
    for (size_t i = 0; i < scheduler->jobs.count; i++) {
        struct sched_job *job = scheduler->jobs.items[i];
        if (job->over || !job->seats[number].involved)
            continue;
        job->deaths.total_deaths++;
        if (job == heaviest)
            blame_size(job, number, most);
        blame_running_tasks(job, number);
        job->deaths.most_workers =
            larger(job->deaths.most_workers, membership_count(scheduler).ready);
        job->bereaved = true;
        job->risks_last_worker = false;
        publish(job);
        /* A broken connection looks like a death until the worker is back. */
        if (task_is_guilty(&job->deaths, 0) || size_is_guilty(&job->deaths, 0))
            sched_job_pause(job, UINT32_MAX);
    }
}

void deaths_pardon(struct sched_job *job)
{
    if (!job->bereaved)
        return;
    for (uint32_t index = 0; index < job->plan->chains.count; index++)
        job->chains[index].fatalities = 0;
    job->deaths = (struct death_record){0};
    job->bereaved = false;
    if (job->expected_workers == UINT32_MAX)
        job->expected_workers = 0;
    publish(job);
}

void deaths_clear_step(struct sched_job *job, const struct run *run)
{
    struct chain *chain = &job->chains[run->chain];
    if (chain->fatal_position == run->done)
        chain->fatalities = 0;
    if (job->deaths.fatal_step == step_number(job, run)) {
        job->deaths.fatal_step = job->deaths.fatalities = 0;
        publish(job);
    }
}

void deaths_restore(struct sched_job *job, const struct death_record *record)
{
    job->deaths = *record;
    job->announce = record->most_workers > 0;
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        int64_t position = record->fatal_step - 1 - chain_plan(job, index)->first_step;
        if (position >= 0 && position < chain_plan(job, index)->step_count) {
            job->chains[index].fatal_position = position;
            job->chains[index].fatalities = record->fatalities;
            job->chains[index].fatal_seconds = (float)record->fatal_seconds;
            job->chains[index].doubtful = record->doubtful;
        }
    }
}

/* The one that has least to lose. */
static void spare_a_worker(struct sched_job *job)
{
    int64_t *bytes = weigh_workers(job, COPY_ARRIVING);
    uint32_t spared = NODE_COORDINATOR;
    for (uint32_t number = 1; number <= job->scheduler->highest_worker; number++)
        if (seat_tier(job, number) <= TIER_CRAMPED &&
            (spared == NODE_COORDINATOR || bytes[number] < bytes[spared]))
            spared = number;
    free(bytes);
    if (spared == NODE_COORDINATOR)
        return;
    job->spared = spared;
    job->accompanied_at = job->scheduler->now;
    fitness_exclude(job, spared);
}

void deaths_judge(struct sched_job *job)
{
    const struct death_record *record = &job->deaths;
    if (task_is_guilty(record, 0) || size_is_guilty(record, 0))
        fail(job);
    /* A private cluster ends with its job, and a lone worker has to be tried. */
    else if (!is_suspect(record) || job->lent || record->most_workers < 2 || job->risks_last_worker)
        job->spared = NODE_COORDINATOR;
    else if (job->spared == NODE_COORDINATOR)
        spare_a_worker(job);
}

void deaths_review(struct sched_job *job)
{
    struct scheduler *scheduler = job->scheduler;
    if (job->over || job->paused_until > 0)
        return;
    if (job->unbalanced && seek_alibi(job))
        publish(job);
    if (job->spared == NODE_COORDINATOR || job->best_tier <= TIER_CRAMPED)
        job->accompanied_at = scheduler->now;
    if (scheduler->now - job->accompanied_at < SPARED_PULSES * scheduler->pulse)
        return;
    /* The last worker's death would convict the job. Take that as read, unless there is a doubt:
     * workers that are there but in trouble, or that may be coming back. */
    bool alone = job->best_tier == TIER_ABSENT && membership_count(scheduler).joining == 0;
    if (alone && (task_is_guilty(&job->deaths, 1) || size_is_guilty(&job->deaths, 1)))
        fail(job);
    job->risks_last_worker = job->reshaped = true;
}
