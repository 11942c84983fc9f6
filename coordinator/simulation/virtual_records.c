/* The state directory as the scheduler meets it: what is stored of each job, and how that can be
 * rolled back or damaged. */
#include "coordinator/simulation/world.h"

static struct record_change *journal(struct simulation *world, const struct world_job *job,
                                     enum record_kind kind, uint32_t index)
{
    struct record_change *change = ARRAY_PUSH(&world->journal);
    *change = (struct record_change){.attempt = job->id, .kind = kind, .index = index};
    return change;
}

void virtual_records_store(struct simulation *world, struct world_job *job, uint32_t block,
                           uint64_t content)
{
    journal(world, job, RECORD_RESULT, block)->content = job->stored[block];
    job->stored[block] = content;
}

void virtual_records_accept(struct simulation *world, struct world_job *job,
                            const struct chain_commit *commit)
{
    const struct plan_chain *chain = &job->public->plan->chains.items[commit->chain];
    for (uint32_t block = chain->first_output; block < chain->first_output + chain->output_count;
         block++)
        if (job->stored[block] != 0)
            virtual_records_store(world, job, block, 0);
    journal(world, job, RECORD_CHAIN_COMMIT, commit->chain)->commit = job->accepted[commit->chain];
    job->accepted[commit->chain] = *commit;
}

void virtual_records_roll_back(struct simulation *world, double share)
{
    size_t kept = world->journal.count - (size_t)(share * (double)world->journal.count);
    while (world->journal.count > kept) {
        const struct record_change *change = &world->journal.items[--world->journal.count];
        struct world_job *job = world_job(world, change->attempt);
        if (change->kind == RECORD_RESULT)
            job->stored[change->index] = change->content;
        else
            job->accepted[change->index] = change->commit;
    }
}

/* A running coordinator reads no commit again, so only a result block can be found damaged. */
void virtual_records_damage(struct simulation *world)
{
    if (world->journal.count == 0)
        return;
    struct record_change change =
        world->journal.items[random_below(&world->random, world->journal.count)];
    struct world_job *job = world_job(world, change.attempt);
    if (job->over)
        return;
    if (change.kind == RECORD_CHAIN_COMMIT) {
        if (world->scheduler == NULL)
            job->accepted[change.index].version = 0;
    } else if (job->stored[change.index] != 0 &&
               !(job->public->plan->blocks.items[change.index].flags & BLOCK_DIRECT)) {
        uint32_t chain = job->public->plan->blocks.items[change.index].chain;
        job->stored[change.index] = 0;
        if (world->scheduler != NULL)
            virtual_coordinator_report(
                world,
                &(struct report){.kind = REPORT_LOST,
                                 .name = {job->id, change.index, 0, job->accepted[chain].version}});
    }
}
