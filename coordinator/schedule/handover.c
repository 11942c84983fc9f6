/* Gets a chain that must run onto its lane's owner.
 *
 * A run elsewhere becomes the chain's former run, and its leases are recalled. The new run starts
 * from the former's state if that can be had in good time. If not, it is a speculative twin that
 * replays the chain, and whichever of the two gets further wins. */
#include "coordinator/schedule/state.h"

enum {
    MOST_DEALT_BLOCKS = 1024 /* to one worker: each is an open request at both ends */
};

double handover_replay_seconds(const struct sched_job *job, const struct run *run, uint32_t heir)
{
    const struct scheduler *scheduler = job->scheduler;
    return (job->chains[run->chain].cost - run->remaining_cost) /
           (health_speed(scheduler, heir) * (double)scheduler->workers[heir].threads);
}

/* A worker in trouble gets half as long as a replay would take, so waiting never costs much more
 * than the better choice would have. */
static bool worth_waiting_for(const struct sched_job *job, const struct run *former, uint32_t heir)
{
    const struct scheduler *scheduler = job->scheduler;
    const struct sched_worker *worker = &scheduler->workers[former->worker];
    if (former->withheld || !seat_usable(job, former->worker))
        return false;
    if (seat_eligible(job, former->worker) || (worker->tier == TIER_DRAINING && !worker->late))
        return true;
    if (worker->late && former->started)
        return false;
    return scheduler->now - former->replaced_at < handover_replay_seconds(job, former, heir) / 2;
}

static void retire(struct sched_job *job, struct chain *chain)
{
    struct run *run = chain->run;
    if (run->leased == 0 || run->awaiting ||
        (chain->former != NULL && chain->former->done > run->done &&
         seat_tier(job, chain->former->worker) <= seat_tier(job, run->worker))) {
        run_cancel(job, run);
        return;
    }
    run_cancel(job, chain->former);
    chain->former = run;
    chain->run = NULL;
    run->replaced_at = job->scheduler->now;
    if (run->leased > run->done && !run->recalling) {
        struct order *order = action_order(job, run->worker, ORDER_RECALL);
        order->ticket = run->ticket;
        order->name.index = run->chain;
        run->recalling = true;
    }
}

static void fetch_state(struct sched_job *job, uint32_t index, uint32_t owner)
{
    struct chain *chain = &job->chains[index];
    const struct run *former = chain->former;
    chain->run = run_create(job, index, owner, former->done);
    chain->run->awaiting = true;
    struct order *order = action_order(job, owner, ORDER_FETCH);
    order->ticket = chain->run->ticket;
    order->name = (struct block_name){job->id, index, former->done, former->done_stamp};
    order->shape = chain_plan(job, index)->state;
    order->source = former->worker;
    order->priority = (uint64_t)step_plan(job, index, former->done)->priority << 32;
    lease_offer(job, index);
}

/* Inputs are dealt while they are still being uploaded, as far as they leave room for the work. */
static void deal_inputs(struct sched_job *job, uint32_t index, uint32_t owner)
{
    const struct plan_step *step = step_plan(job, index, 0);
    struct seat *seat = &job->seats[owner];
    int64_t room = footprint_backlog(job->scheduler->workers[owner].memory);
    for (uint32_t i = 0; i < step->operand_count; i++) {
        const struct plan_block *block = block_plan(job, step->operands[i]);
        struct copy *copy = copy_find(job, step->operands[i], owner);
        if (block->chain != PLAN_NONE || block->placement.file == PLAN_PRESCAN_FILE || copy->dealt)
            continue;
        seat->dealt_bytes += larger(shape_bytes(block->shape), room / MOST_DEALT_BLOCKS);
        copy->dealt = seat->dealt_bytes <= room;
        copy->priority = (uint64_t)step->priority << 32 | chain_plan(job, index)->first_step;
        mark_block(job, step->operands[i]);
    }
}

static void start_afresh(struct sched_job *job, uint32_t index, uint32_t owner)
{
    struct chain *chain = &job->chains[index];
    chain->run = run_create(job, index, owner, 0);
    chain->run->speculative = chain->former != NULL;
    if (!job->prescanned && !job->lent)
        deal_inputs(job, index, owner);
    lease_offer(job, index);
}

static bool is_overtaken(const struct run *former, const struct run *run)
{
    uint32_t done = run == NULL || run->awaiting ? 0 : run->done;
    return done > former->done || (done == former->done && !former->recalling);
}

void handover_reconcile(struct sched_job *job, uint32_t index)
{
    struct chain *chain = &job->chains[index];
    uint32_t owner = job->lanes[chain_plan(job, index)->lane].owner;
    if (!seat_eligible(job, owner))
        return;
    if (chain->former != NULL && chain->former->worker == owner) {
        run_cancel(job, chain->run);
        chain->run = chain->former;
        chain->former = NULL;
        chain->run->withheld = false;
        lease_offer(job, index);
    }
    if (chain->run != NULL && chain->run->worker != owner)
        retire(job, chain);
    if (chain->former != NULL && is_overtaken(chain->former, chain->run))
        run_cancel(job, chain->former);
    if (chain->run != NULL && !chain->run->awaiting)
        return;

    if (chain->former == NULL || !worth_waiting_for(job, chain->former, owner)) {
        run_cancel(job, chain->run);
        start_afresh(job, index, owner);
        return;
    }
    if (chain->run == NULL && !chain->former->recalling)
        fetch_state(job, index, owner);
    *ARRAY_PUSH(&job->waiting_chains) = index;
}
