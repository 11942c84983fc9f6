/* Where each finished block is, and freeing the copies that nobody needs. */
#include "coordinator/schedule/state.h"

#include <stdlib.h>

struct copy *copy_find(const struct sched_job *job, uint32_t block, uint32_t worker)
{
    /* Sorted by worker: a factor panel has a copy on every one. */
    struct copy *copies = job->blocks[block].copies.items;
    size_t low = 0, high = job->blocks[block].copies.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (copies[middle].worker == worker)
            return &copies[middle];
        if (copies[middle].worker < worker)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

struct copy *copy_add(struct sched_job *job, uint32_t block, uint32_t worker)
{
    struct copy *copy = copy_find(job, block, worker);
    if (copy != NULL)
        return copy;
    copy = ARRAY_PUSH(&job->blocks[block].copies);
    for (; copy > job->blocks[block].copies.items && copy[-1].worker > worker; copy--)
        copy[0] = copy[-1];
    *copy = (struct copy){.worker = worker, .priority = UINT64_MAX};
    return copy;
}

/* A copy that goes takes the fetches from it along, so a relay never waits on nothing. */
void copy_set_state(struct sched_job *job, uint32_t block, struct copy *copy, enum copy_state state)
{
    if (copy->state == COPY_ARRIVING)
        copy_find(job, block, copy->source)->readers--;
    if (copy->state == COPY_ARRIVING && copy->worker == NODE_COORDINATOR) {
        job->seats[copy->source].result_bytes -= shape_bytes(block_plan(job, block)->shape);
        mark_seat(job, copy->source);
    }
    if (copy->worker == NODE_COORDINATOR)
        job->unstored += (copy->state == COPY_HELD) - (state == COPY_HELD);
    copy->state = state;
    copy->ordered |= state != COPY_ABSENT;
    copy->shelved = false;
    for (size_t i = 0; state == COPY_ABSENT && copy->readers > 0; i++) {
        struct copy *reader = &job->blocks[block].copies.items[i];
        if (reader->state == COPY_ARRIVING && reader->source == copy->worker)
            copy_set_state(job, block, reader, COPY_ABSENT);
    }
    mark_block(job, block);
}

struct block_name copies_name(const struct sched_job *job, uint32_t block)
{
    return (struct block_name){job->id, block, 0, block_version(job, block)};
}

void copy_drop(struct sched_job *job, uint32_t block, struct copy *copy)
{
    if (copy->worker == NODE_COORDINATOR && job->lent && copy->state == COPY_ARRIVING)
        sched_job_fail(job, "a block had to be redone while a worker was writing it out");
    if (copy->ordered && !(copy->worker == NODE_COORDINATOR && job->lent))
        action_order(job, copy->worker, ORDER_DROP)->name = copies_name(job, block);
    copy_set_state(job, block, copy, COPY_ABSENT);
    copy->ordered = copy->dealt = copy->spare = false;
    copy->keeper = copy->worker == NODE_COORDINATOR;
}

bool copies_wanted(const struct sched_job *job, uint32_t block)
{
    uint32_t maker = block_plan(job, block)->chain;
    return job->blocks[block].uses > 0 ||
           (maker != PLAN_NONE && chain_plan(job, maker)->required &&
            job->chains[maker].version == 0) ||
           (block_plan(job, block)->flags & BLOCK_RESULT &&
            copy_find(job, block, NODE_COORDINATOR)->state != COPY_HELD);
}

static bool held_by(const struct sched_job *job, uint32_t block,
                    bool (*suits)(const struct sched_job *, uint32_t))
{
    const struct plan_block *plan = block_plan(job, block);
    if (plan->chain == PLAN_NONE)
        return job->prescanned || plan->placement.file != PLAN_PRESCAN_FILE;
    for (size_t i = 0; i < job->blocks[block].copies.count; i++) {
        const struct copy *copy = &job->blocks[block].copies.items[i];
        if (copy->state == COPY_HELD && copy->worker != NODE_COORDINATOR &&
            suits(job, copy->worker))
            return true;
    }
    return false;
}

bool copies_available(const struct sched_job *job, uint32_t block)
{
    return held_by(job, block, seat_usable);
}

bool copies_secure(const struct sched_job *job, uint32_t block)
{
    return held_by(job, block, seat_eligible);
}

bool copies_in_the_making(const struct sched_job *job, uint32_t block, uint32_t worker)
{
    const struct run *run = run_on(job, block_plan(job, block)->chain, worker);
    return run != NULL && run->leased == chain_plan(job, run->chain)->step_count;
}

static bool is_idle(const struct copy *copy)
{
    return copy->uses == 0 && copy->readers == 0 && !copy->keeper;
}

static void drop_idle_copies(struct sched_job *job, uint32_t index)
{
    struct block *block = &job->blocks[index];
    /* Dropping the end of a relay frees the copy before it. */
    for (bool dropped = true; dropped;) {
        dropped = false;
        for (size_t i = 0; i < block->copies.count; i++) {
            struct copy *copy = &block->copies.items[i];
            if (copy->ordered && is_idle(copy) && !copies_in_the_making(job, index, copy->worker)) {
                dropped |= copy->state == COPY_ARRIVING;
                copy_drop(job, index, copy);
            }
        }
    }
    size_t count = 0;
    for (size_t i = 0; i < block->copies.count; i++)
        if (block->copies.items[i].ordered || !is_idle(&block->copies.items[i]))
            block->copies.items[count++] = block->copies.items[i];
    block->copies.count = count;
}

bool copies_wake_waiters(struct sched_job *job, uint32_t index)
{
    struct block *block = &job->blocks[index];
    if (block->waiters.count == 0 || !job->prescanned || !copies_available(job, index))
        return false;
    uint32_t *waiters = block->waiters.items;
    size_t count = block->waiters.count;
    block->waiters.items = NULL;
    block->waiters.count = 0;
    for (size_t i = 0; i < count; i++)
        lease_offer(job, waiters[i]);
    free(waiters);
    return true;
}

void copies_reconcile(struct sched_job *job, uint32_t index)
{
    /* Lease first, so that the relay can be laid in order of urgency. */
    if (copies_wake_waiters(job, index))
        for (size_t i = 0; i < job->marked_seats.count; i++)
            lease_fill(job, job->marked_seats.items[i]);
    keepers_choose(job, index);
    fetch_abandon_poor_sources(job, index);
    if (copies_available(job, index))
        fetch_order_wanted(job, index);
    drop_idle_copies(job, index);
    keepers_shelve(job, index);
}
