/* A job's books from start to end, and the loop that settles them after each event. */
#include "coordinator/schedule/state.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Twice a worker's longest pause between attempts to reconnect. */
#define RECONNECT_PULSES 25

/* One that has connected may need this much longer to end its tasks and say what it holds. */
#define INVENTORY_PULSES 600

/* Balancing reads every chain, so a job of many is balanced less often. */
#define BALANCE_SECONDS_PER_CHAIN 2e-5

void mark_chain(struct sched_job *job, uint32_t chain)
{
    if (job->chains[chain].marked)
        return;
    job->chains[chain].marked = true;
    /* Last first: whether a chain must run depends on the later ones that read it. */
    heap_push(&job->marked_chains, UINT32_MAX - chain, chain);
}

void mark_block(struct sched_job *job, uint32_t block)
{
    if (block_plan(job, block)->chain != PLAN_NONE)
        mark_chain(job, block_plan(job, block)->chain);
    if (!job->blocks[block].marked)
        *ARRAY_PUSH(&job->marked_blocks) = block;
    job->blocks[block].marked = true;
}

void mark_seat(struct sched_job *job, uint32_t worker)
{
    if (!job->seats[worker].marked)
        *ARRAY_PUSH(&job->marked_seats) = worker;
    job->seats[worker].marked = true;
}

/* A commit whose ancestor's record was lost cannot stand: the ancestor may come out with other
 * bits. */
static void restore_chain_commits(struct sched_job *job, const struct job_offer *offer)
{
    for (size_t i = 0; i < offer->accepted_count; i++) {
        const struct chain_commit *accepted = &offer->accepted[i];
        if (accepted->chain < job->plan->chains.count && accepted->version != 0) {
            job->chains[accepted->chain].version = accepted->version;
            job->outcomes[accepted->chain] = accepted->outcome;
        }
    }
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        struct chain *chain = &job->chains[index];
        job->unstored += chain->version == 0 && chain_plan(job, index)->required;
        if (chain->version == 0)
            continue;
        job->accepted_cost += chain->cost;
        chain->furthest = chain_plan(job, index)->step_count;
        if (stamp_at(job, index, chain->furthest) == 0)
            lineage_withdraw(job, index);
        job->halted |= job->outcomes[index].halts;
        progress_update(job, index);
    }
}

void sched_job_pause(struct sched_job *job, uint32_t expected_workers)
{
    job->expected_workers = expected_workers;
    job->paused_until = job->scheduler->now + RECONNECT_PULSES * job->scheduler->pulse;
    job->reshaped = true;
}

static void restore(struct sched_job *job, const struct job_offer *offer)
{
    restore_chain_commits(job, offer);
    for (size_t i = 0; i < offer->stored_count; i++) {
        uint32_t block = offer->stored[i];
        if (block < job->plan->blocks.count && block_plan(job, block)->flags & BLOCK_RESULT &&
            block_version(job, block) != 0)
            copy_set_state(job, block, copy_find(job, block, NODE_COORDINATOR), COPY_HELD);
    }
    deaths_restore(job, &offer->deaths);
    if (offer->expected_workers > 0)
        sched_job_pause(job, offer->expected_workers);
}

struct sched_job *sched_job_create(struct scheduler *scheduler, uint64_t id,
                                   const struct job_offer *offer)
{
    const struct plan *plan = offer->plan;
    struct sched_job *job = memory_allocate(1, sizeof *job);
    *job =
        (struct sched_job){.scheduler = scheduler,
                           .id = id,
                           .plan = plan,
                           .chains = memory_allocate(plan->chains.count, sizeof *job->chains),
                           .outcomes = memory_allocate(plan->chains.count, sizeof *job->outcomes),
                           .blocks = memory_allocate(plan->blocks.count, sizeof *job->blocks),
                           .lanes = memory_allocate(plan->lane_count, sizeof *job->lanes),
                           .seats = memory_allocate(SCHEDULER_WORKER_LIMIT + 1, sizeof *job->seats),
                           .best_tier = TIER_ABSENT,
                           .lent = offer->lent,
                           .reviewed_at = scheduler->now,
                           .reshaped = true};
    *ARRAY_PUSH(&scheduler->jobs) = job;
    for (uint32_t chain = 0; chain < plan->chains.count; chain++) {
        for (uint32_t position = 0; position < chain_plan(job, chain)->step_count; position++) {
            job->chains[chain].cost += step_plan(job, chain, position)->cost;
            job->chains[chain].flops += step_plan(job, chain, position)->flops;
        }
    }
    for (uint32_t block = 0; block < plan->blocks.count; block++) {
        bool source = block_plan(job, block)->chain == PLAN_NONE;
        if (!source && !(block_plan(job, block)->flags & BLOCK_RESULT))
            continue;
        struct copy *home = copy_add(job, block, NODE_COORDINATOR);
        home->keeper = true;
        home->state = source ? COPY_HELD : COPY_ABSENT;
        job->unstored += !source;
    }
    restore(job, offer);
    return job;
}

void sched_job_destroy(struct sched_job *job)
{
    struct scheduler *scheduler = job->scheduler;
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        run_forget(job, job->chains[index].run);
        run_forget(job, job->chains[index].former);
    }
    for (size_t i = 0; i < job->plan->blocks.count; i++) {
        free(job->blocks[i].copies.items);
        free(job->blocks[i].waiters.items);
    }
    for (uint32_t number = 0; number <= scheduler->highest_worker; number++) {
        free(job->seats[number].ready.items);
        free(job->seats[number].leases.items);
    }
    for (size_t i = 0; i < scheduler->jobs.count; i++)
        if (scheduler->jobs.items[i] == job)
            scheduler->jobs.items[i] = scheduler->jobs.items[--scheduler->jobs.count];
    free(job->chains);
    free(job->outcomes);
    free(job->blocks);
    free(job->lanes);
    free(job->seats);
    free(job->marked_chains.items);
    free(job->marked_blocks.items);
    free(job->marked_seats.items);
    free(job->waiting_blocks.items);
    free(job->waiting_chains.items);
    free(job->inventory.items);
    free(job);
}

struct sched_job *sched_job_find(const struct scheduler *scheduler, uint64_t id)
{
    for (size_t i = 0; i < scheduler->jobs.count; i++)
        if (scheduler->jobs.items[i]->id == id)
            return scheduler->jobs.items[i];
    return NULL;
}

void sched_job_stop(struct sched_job *job, enum action_kind kind, const char *format, ...)
{
    if (job->over)
        return;
    job->over = true;
    struct action *action = action_add(job->scheduler, kind, job->id, NODE_COORDINATOR);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action->text, sizeof action->text, format, arguments);
    va_end(arguments);
}

int64_t sched_job_vacate(struct sched_job *job, uint32_t worker)
{
    int64_t lost = 0;
    for (uint32_t index = 0; index < job->plan->chains.count; index++) {
        struct run *run = run_on(job, index, worker);
        lost += run != NULL && run->done > 0 && !run->awaiting;
        run_forget(job, run);
    }
    for (uint32_t block = 0; block < job->plan->blocks.count; block++) {
        struct copy *copy = copy_find(job, block, worker);
        if (copy == NULL)
            continue;
        bool held = copy->state == COPY_HELD;
        copy_set_state(job, block, copy, COPY_ABSENT);
        copy->ordered = copy->keeper = copy->dealt = false;
        lost += held && copies_wanted(job, block) && !copies_available(job, block);
    }
    for (size_t i = job->inventory.count; i-- > 0;)
        if (job->inventory.items[i].worker == worker)
            job->inventory.items[i] = job->inventory.items[--job->inventory.count];
    job->seats[worker].involved = false;
    job->reshaped = true;
    return lost;
}

void sched_job_tick(struct sched_job *job)
{
    while (job->waiting_blocks.count > 0)
        mark_block(job, job->waiting_blocks.items[--job->waiting_blocks.count]);
    while (job->waiting_chains.count > 0)
        mark_chain(job, job->waiting_chains.items[--job->waiting_chains.count]);
    double interval =
        job->scheduler->pulse / 3 + BALANCE_SECONDS_PER_CHAIN * (double)job->plan->chains.count;
    job->unbalanced |= job->scheduler->now - job->balanced_at >= interval;
    fitness_review(job);
    deaths_review(job);
}

static void end_pause_if_due(struct sched_job *job)
{
    struct head_count count = membership_count(job->scheduler);
    double grace = count.joining > 0 ? INVENTORY_PULSES * job->scheduler->pulse : 0;
    if (count.ready >= job->expected_workers || job->scheduler->now >= job->paused_until + grace)
        job->paused_until = 0;
}

static void count_workers(struct sched_job *job)
{
    fitness_measure(job);
    end_pause_if_due(job);
    if (job->paused_until == 0 && !job->over)
        deaths_judge(job);
    job->best_tier = TIER_ABSENT;
    job->eligible_workers = 0;
    for (uint32_t number = 1; number <= job->scheduler->highest_worker; number++) {
        if (seat_tier(job, number) < job->best_tier) {
            job->best_tier = seat_tier(job, number);
            job->eligible_workers = 0;
        }
        job->eligible_workers += seat_eligible(job, number);
    }
    if (job->best_tier != TIER_ABSENT)
        job->refused = false;
    /* Nobody can join a private cluster. */
    else if (job->lent && job->refusal[0] != '\0')
        sched_job_fail(job, "%s", job->refusal);
}

/* After a change in the cluster, nothing that was settled can be assumed to hold. */
static void reshape(struct sched_job *job)
{
    inventory_adopt(job);
    for (uint32_t block = 0; block < job->plan->blocks.count; block++) {
        mark_block(job, block);
        /* All are offered before any is leased. One by one, each could outrank those before it, and
         * so pass the window. */
        copies_wake_waiters(job, block);
    }
    for (uint32_t worker = 1; worker <= job->scheduler->highest_worker; worker++)
        mark_seat(job, worker);
    job->reshaped = false;
    job->unbalanced = true;
}

static bool reconcile_one(struct sched_job *job)
{
    if (job->unbalanced) {
        job->unbalanced = false;
        balance_lanes(job);
    } else if (job->marked_chains.count > 0) {
        uint32_t chain = heap_pop(&job->marked_chains).value;
        lineage_reconcile(job, chain);
        progress_update(job, chain);
        job->chains[chain].marked = false;
    } else if (job->marked_seats.count > 0) {
        uint32_t worker = job->marked_seats.items[--job->marked_seats.count];
        lease_fill(job, worker);
        job->seats[worker].marked = false;
    } else if (job->marked_blocks.count > 0) {
        uint32_t block = job->marked_blocks.items[--job->marked_blocks.count];
        copies_reconcile(job, block);
        job->blocks[block].marked = false;
    } else {
        return false;
    }
    return true;
}

void sched_job_settle(struct sched_job *job)
{
    if (job->reshaped)
        count_workers(job);
    if (job->reshaped && job->paused_until == 0 && !job->over)
        reshape(job);
    if (!job->over && job->prescanned && (job->halted || job->unstored == 0)) {
        job->over = true;
        action_add(job->scheduler, ACTION_JOB_ENDED, job->id, NODE_COORDINATOR);
    }
    while (!job->over && job->paused_until == 0 && reconcile_one(job))
        continue;
}
