/* Goes on from the blocks that a returning worker holds, as far as their ancestry agrees with the
 * accepted versions. This is all there is to resuming after a restart. */
#include "coordinator/schedule/state.h"

#include <stdlib.h>

static bool locate_chain(const struct sched_job *job, struct holding *holding)
{
    struct block_name name = holding->name;
    if (name.position > 0) {
        holding->chain = name.index;
        return name.index < job->plan->chains.count &&
               name.position < chain_plan(job, name.index)->step_count;
    }
    if (name.index >= job->plan->blocks.count)
        return false;
    holding->chain = block_plan(job, name.index)->chain;
    return true;
}

void inventory_submit(struct scheduler *scheduler, uint32_t number)
{
    struct sched_worker *worker = &scheduler->workers[number];
    uint64_t ended = 0;
    for (size_t i = 0; i < worker->inventory.count; i++) {
        struct holding holding = worker->inventory.items[i];
        struct sched_job *job = sched_job_find(scheduler, holding.name.job);
        if (job == NULL && holding.name.job != ended) {
            ended = holding.name.job;
            action_add(scheduler, ACTION_ORDER, ended, number)->order =
                (struct order){.kind = ORDER_END_JOB, .name.job = ended};
        } else if (job != NULL) {
            job->seats[number].involved = true;
            deaths_pardon(job);
            if (locate_chain(job, &holding))
                *ARRAY_PUSH(&job->inventory) = holding;
        }
    }
    free(worker->inventory.items);
    worker->inventory.items = NULL;
    worker->inventory.count = 0;
}

void inventory_strike(struct sched_job *job, uint32_t number, struct block_name name)
{
    for (size_t i = job->inventory.count; i-- > 0;) {
        const struct holding *holding = &job->inventory.items[i];
        if (holding->worker == number && holding->name.index == name.index &&
            holding->name.position == name.position && holding->name.version == name.version)
            job->inventory.items[i] = job->inventory.items[--job->inventory.count];
    }
}

/* Ancestors first. Within a chain: outputs that can vouch for themselves, other outputs, and then
 * states from the furthest back. */
static int compare_holdings(const void *first, const void *second)
{
    const struct holding *a = first, *b = second;
    if (a->chain != b->chain)
        return a->chain < b->chain ? -1 : 1;
    if (a->name.position != b->name.position)
        return a->name.position - 1 > b->name.position - 1 ? -1 : 1;
    if (a->stamp != b->stamp)
        return a->stamp > b->stamp ? -1 : 1;
    if (a->worker != b->worker)
        return a->worker < b->worker ? -1 : 1;
    return (a->name.index > b->name.index) - (a->name.index < b->name.index);
}

static void adopt_block(struct sched_job *job, const struct holding *holding)
{
    uint32_t block = holding->name.index, chain = holding->chain;
    /* It was finished while nobody was listening. */
    if (block_version(job, block) == 0 && holding->name.version != 0 && holding->stamp != 0 &&
        holding->stamp == stamp_at(job, chain, chain_plan(job, chain)->step_count))
        lineage_accept(job, chain, holding->name.version, &holding->outcome);
    if (holding->name.version != 0 && holding->name.version == block_version(job, block))
        copy_set_state(job, block, copy_add(job, block, holding->worker), COPY_HELD);
    else
        action_order(job, holding->worker, ORDER_DROP)->name = holding->name;
}

static void adopt_state(struct sched_job *job, const struct holding *holding)
{
    struct block_name name = holding->name;
    struct chain *chain = &job->chains[name.index];
    if (run_on(job, name.index, holding->worker) != NULL) {
        action_order(job, holding->worker, ORDER_DROP)->name = name;
        return;
    }
    if ((chain->run != NULL && chain->run->done >= name.position) ||
        (chain->former != NULL && chain->former->done >= name.position) || name.version == 0 ||
        name.version != stamp_at(job, name.index, name.position)) {
        action_order(job, holding->worker, ORDER_DROP)->name = name;
        return;
    }
    run_cancel(job, chain->former);
    chain->former = run_create(job, name.index, holding->worker, name.position);
    chain->former->replaced_at = job->scheduler->now;
    chain->furthest = larger(chain->furthest, name.position);
    struct lane *lane = &job->lanes[chain_plan(job, name.index)->lane];
    if (!seat_eligible(job, lane->owner))
        lane->owner = holding->worker;
}

void inventory_adopt(struct sched_job *job)
{
    if (job->inventory.count == 0)
        return;
    qsort(job->inventory.items, job->inventory.count, sizeof *job->inventory.items,
          compare_holdings);
    for (size_t i = 0; i < job->inventory.count; i++) {
        const struct holding *holding = &job->inventory.items[i];
        if (holding->name.position == 0)
            adopt_block(job, holding);
        else
            adopt_state(job, holding);
    }
    job->inventory.count = 0;
}
