/* Which chains must run, and which of their outputs count.
 *
 * A chain runs while one of its outputs is wanted and cannot be had. Its run then wants the blocks
 * that it reads, and so on down. The first computation and every recovery are this one rule. */
#include "coordinator/schedule/state.h"

#include <stdlib.h>

static bool lacks(const struct sched_job *job, uint32_t index,
                  bool (*has)(const struct sched_job *, uint32_t))
{
    const struct plan_chain *plan = chain_plan(job, index);
    for (uint32_t block = plan->first_output; block < plan->first_output + plan->output_count;
         block++)
        if (copies_wanted(job, block) && !has(job, block))
            return true;
    return false;
}

void lineage_reconcile(struct sched_job *job, uint32_t index)
{
    struct chain *chain = &job->chains[index];
    /* A run that has begun goes on until the block is on a worker in good standing. Otherwise a
     * holder that stops and starts would have it begun and cancelled for ever. */
    bool begun = chain->run != NULL || chain->former != NULL;
    if (lacks(job, index, begun ? copies_secure : copies_available)) {
        handover_reconcile(job, index);
    } else {
        run_cancel(job, chain->run);
        run_cancel(job, chain->former);
    }
}

static void set_version(struct sched_job *job, uint32_t index, uint64_t version,
                        const struct outcome *outcome)
{
    int change = (version != 0) - (job->chains[index].version != 0);
    job->accepted_cost += job->chains[index].cost * change;
    if (chain_plan(job, index)->required) {
        job->unstored -= change;
        mark_chain(job, index);
    }
    job->chains[index].version = version;
    job->outcomes[index] = *outcome;
    action_add(job->scheduler, ACTION_ACCEPT, job->id, NODE_COORDINATOR)->commit =
        (struct chain_commit){index, version, *outcome};
}

void lineage_accept(struct sched_job *job, uint32_t index, uint64_t version,
                    const struct outcome *outcome)
{
    set_version(job, index, version, outcome);
    job->chains[index].furthest = chain_plan(job, index)->step_count;
    job->halted |= outcome->halts;
}

void lineage_withdraw(struct sched_job *job, uint32_t index)
{
    const struct plan_chain *plan = chain_plan(job, index);
    for (uint32_t block = plan->first_output; block < plan->first_output + plan->output_count;
         block++)
        for (size_t i = 0; i < job->blocks[block].copies.count; i++)
            copy_drop(job, block, &job->blocks[block].copies.items[i]);
    set_version(job, index, 0, &(struct outcome){0});
}

/* The first step of the chain that reads a tainted block, or the number of its steps. */
static uint32_t first_tainted_step(const struct sched_job *job, uint32_t index, const bool *tainted)
{
    uint32_t position = 0;
    for (; position < chain_plan(job, index)->step_count; position++) {
        const struct plan_step *step = step_plan(job, index, position);
        for (uint32_t i = 0; i < step->operand_count; i++) {
            uint32_t maker = block_plan(job, step->operands[i])->chain;
            if (maker != PLAN_NONE && tainted[maker])
                return position;
        }
    }
    return position;
}

/* Another CPU may round or pivot differently. Then nothing made from the old outputs can stay. */
static void discard_descendants(struct sched_job *job, uint32_t origin)
{
    size_t count = job->plan->chains.count;
    bool *tainted = memory_allocate(count, sizeof *tainted);
    for (uint32_t index = origin; index < count; index++) {
        struct chain *chain = &job->chains[index];
        uint32_t position = index == origin ? 0 : first_tainted_step(job, index, tainted);
        tainted[index] = position < chain_plan(job, index)->step_count;
        if (chain->run != NULL && chain->run->leased > position)
            run_cancel(job, chain->run);
        if (chain->former != NULL && chain->former->leased > position)
            run_cancel(job, chain->former);
    }
    /* Descendants first, so that the job's record is sound wherever it is cut short. */
    for (size_t index = count; index-- > origin;)
        if (tainted[index] && job->chains[index].version != 0)
            lineage_withdraw(job, index);
    free(tainted);
    action_note(job->scheduler, job->id,
                "a recomputed block came out with other bits: redoing all that was made from it");
}

void lineage_discard(struct sched_job *job, uint32_t index, uint32_t worker, uint64_t version)
{
    const struct plan_chain *plan = chain_plan(job, index);
    for (uint32_t block = plan->first_output; block < plan->first_output + plan->output_count;
         block++) {
        struct copy *copy = copy_find(job, block, worker);
        if (version == job->chains[index].version && copy != NULL && copy->ordered) {
            /* The output may have ended a fetch without a report: ask again. */
            if (copy->state == COPY_ARRIVING)
                copy_set_state(job, block, copy, COPY_ABSENT);
        } else if (!copies_in_the_making(job, block, worker)) {
            action_order(job, worker, ORDER_DROP)->name =
                (struct block_name){job->id, block, 0, version};
        }
    }
}

void lineage_finish(struct sched_job *job, uint32_t index, uint32_t worker, uint64_t version,
                    const struct outcome *outcome)
{
    uint64_t accepted = job->chains[index].version;
    if (accepted != 0 && version != accepted) {
        if (!lacks(job, index, copies_available) || !seat_usable(job, worker)) {
            lineage_discard(job, index, worker, version);
            return;
        }
        discard_descendants(job, index);
    }
    if (version != accepted)
        lineage_accept(job, index, version, outcome);
    const struct plan_chain *plan = chain_plan(job, index);
    for (uint32_t block = plan->first_output; block < plan->first_output + plan->output_count;
         block++)
        copy_set_state(job, block, copy_add(job, block, worker), COPY_HELD);
}
