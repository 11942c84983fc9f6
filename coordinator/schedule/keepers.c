/* Which copies of a block stay for the sake of other workers, and which of those wait on disk. */
#include "coordinator/schedule/state.h"

static uint32_t keepers_needed(const struct sched_job *job, uint32_t index)
{
    const struct plan_block *plan = block_plan(job, index);
    if (plan->chain == PLAN_NONE || block_version(job, index) == 0)
        return 0;
    /* Nobody can join a private cluster, and its only worker's blocks would die with it. */
    bool alone = job->lent && job->scheduler->highest_worker == 1;
    if (plan->flags & BLOCK_KEPT && !alone)
        return job->eligible_workers > 1 ? 2 : 1;
    return copies_wanted(job, index);
}

/* How little it costs to keep the block on this worker: it may have it, or need it anyway. */
static int merit(const struct copy *copy)
{
    if (copy == NULL)
        return 0;
    if (copy->state == COPY_HELD)
        return 4;
    return copy->state == COPY_ARRIVING ? 3 : copy->leased > 0 ? 2 : copy->uses > 0;
}

/* Among equals, the first in turn after the block's maker, which spreads the copies evenly. */
static uint32_t best_new_keeper(const struct sched_job *job, uint32_t index)
{
    uint32_t count = job->scheduler->highest_worker, best = NODE_COORDINATOR;
    uint32_t maker = job->lanes[chain_plan(job, block_plan(job, index)->chain)->lane].owner;
    int best_merit = -1;
    for (uint32_t turn = 0; turn < count; turn++) {
        uint32_t worker = 1 + (maker + count - 1 + turn) % count;
        const struct copy *copy = copy_find(job, index, worker);
        if (seat_eligible(job, worker) && (copy == NULL || !copy->keeper) &&
            merit(copy) > best_merit) {
            best = worker;
            best_merit = merit(copy);
        }
    }
    return best;
}

void keepers_choose(struct sched_job *job, uint32_t index)
{
    struct block *block = &job->blocks[index];
    uint32_t needed = keepers_needed(job, index), chosen = 0, held = 0;
    for (int want_held = 1; want_held >= 0; want_held--) {
        for (size_t i = 0; i < block->copies.count; i++) {
            struct copy *copy = &block->copies.items[i];
            if (!copy->keeper || !seat_eligible(job, copy->worker) ||
                (copy->state == COPY_HELD) != want_held)
                continue;
            copy->keeper = chosen < needed;
            chosen += copy->keeper;
            held += copy->keeper && want_held;
        }
    }
    for (; chosen < needed; chosen++) {
        uint32_t worker = best_new_keeper(job, index);
        if (worker == NODE_COORDINATOR)
            break;
        struct copy *copy = copy_add(job, index, worker);
        copy->keeper = true;
        copy->spare = chosen > 0;
        held += copy->state == COPY_HELD;
    }
    /* A worker that is out of favour holds on to what it has until the new keepers have it. So does
     * any other, if no keeper has it yet. */
    for (size_t i = 0; i < block->copies.count; i++) {
        struct copy *copy = &block->copies.items[i];
        if (copy->worker == NODE_COORDINATOR)
            continue;
        if (!seat_eligible(job, copy->worker)) {
            copy->keeper = copy->state == COPY_HELD && held < needed;
        } else if (copy->state == COPY_HELD && held == 0 && needed > 0) {
            copy->keeper = true;
            held++;
        }
    }
}

void keepers_shelve(struct sched_job *job, uint32_t index)
{
    const struct block *block = &job->blocks[index];
    uint32_t flags = block_plan(job, index)->flags;
    if (!(flags & BLOCK_KEPT))
        return;
    bool in_use = false;
    for (size_t i = 0; i < block->copies.count; i++)
        in_use |= block->copies.items[i].leased > 0;
    for (size_t i = 0; i < block->copies.count; i++) {
        struct copy *copy = &block->copies.items[i];
        /* By the time a late block is spent, the job's memory has stopped growing. */
        bool cold = flags & BLOCK_LATE ? (copy->spare || flags & BLOCK_PARKED) && !in_use
                                       : block->uses == 0;
        if (cold && copy->worker != NODE_COORDINATOR && copy->state == COPY_HELD &&
            copy->readers == 0 && !copy->shelved) {
            copy->shelved = true;
            action_order(job, copy->worker, ORDER_SHELVE)->name = copies_name(job, index);
        }
    }
}
