/* Recounts the scheduler's books from the runs up. The simulator calls this after every event. */
#include "coordinator/schedule/state.h"

#include <stdlib.h>

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return error_set(error, STATUS_FAILED, "at %u: %s", (unsigned)index, #condition);      \
    } while (false)

static bool audit_run(const struct sched_job *job, const struct run *run, int64_t *uses,
                      struct error *error)
{
    if (run == NULL)
        return true;
    uint32_t index = run->chain;
    REQUIRE(seat_tier(job, run->worker) != TIER_ABSENT);
    REQUIRE(run->done <= run->leased && run->leased <= chain_plan(job, index)->step_count);
    REQUIRE(run->leased_stamp != 0 && run->leased_stamp == stamp_at(job, index, run->leased));
    REQUIRE(!run->awaiting || job->chains[index].former != NULL);
    for (uint32_t position = run->done; position < chain_plan(job, index)->step_count; position++) {
        const struct plan_step *step = step_plan(job, index, position);
        for (uint32_t i = 0; i < step->operand_count; i++)
            uses[step->operands[i]]++;
    }
    return true;
}

static bool audit_chain(const struct sched_job *job, uint32_t index, int64_t *uses,
                        struct error *error)
{
    const struct chain *chain = &job->chains[index];
    REQUIRE(chain->run == NULL || chain->former == NULL ||
            chain->run->worker != chain->former->worker);
    REQUIRE(chain->run == NULL ||
            chain->run->worker == job->lanes[chain_plan(job, index)->lane].owner);
    const struct run *counted = chain->former != NULL ? chain->former : chain->run;
    uint32_t finished = chain->version != 0 ? chain_plan(job, index)->step_count : 0;
    REQUIRE(chain->steps_done == (counted != NULL ? counted->done : finished));
    /* What is accepted was made from what is accepted. */
    REQUIRE(chain->version == 0 || stamp_at(job, index, chain_plan(job, index)->step_count) != 0);
    return audit_run(job, chain->run, uses, error) && audit_run(job, chain->former, uses, error);
}

static bool audit_block(const struct sched_job *job, uint32_t index, int64_t uses,
                        struct error *error)
{
    const struct block *block = &job->blocks[index];
    int64_t readers = 0, keepers = 0;
    REQUIRE(block->uses == uses);
    for (size_t i = 0; i < block->copies.count; i++) {
        const struct copy *copy = &block->copies.items[i];
        uses -= copy->uses;
        keepers += copy->keeper && seat_eligible(job, copy->worker);
        readers += (int64_t)copy->readers - (copy->state == COPY_ARRIVING);
        REQUIRE(copy->leased <= copy->uses);
        REQUIRE(copy->state == COPY_ABSENT || block_version(job, index) != 0);
        REQUIRE(copy->state == COPY_ABSENT || seat_tier(job, copy->worker) != TIER_ABSENT);
        /* Every relay leads back to a whole copy. */
        for (size_t hops = 0; copy->state == COPY_ARRIVING; hops++) {
            copy = copy_find(job, index, copy->source);
            REQUIRE(copy != NULL && copy->state != COPY_ABSENT && hops < block->copies.count);
        }
    }
    REQUIRE(uses == 0 && readers == 0);
    if (block_plan(job, index)->flags & BLOCK_KEPT && block_version(job, index) != 0 &&
        job->eligible_workers >= 2)
        REQUIRE(keepers >= 2);
    /* Whatever is wanted can be had or is being made. */
    uint32_t maker = block_plan(job, index)->chain;
    if (maker != PLAN_NONE && job->eligible_workers > 0 && copies_wanted(job, index))
        REQUIRE(copies_available(job, index) || job->chains[maker].run != NULL ||
                job->chains[maker].former != NULL);
    return true;
}

bool scheduler_audit(const struct scheduler *scheduler, struct error *error)
{
    bool sound = true;
    for (size_t i = 0; sound && i < scheduler->jobs.count; i++) {
        const struct sched_job *job = scheduler->jobs.items[i];
        if (job->over || job->paused_until > 0)
            continue;
        int64_t *uses = memory_allocate(job->plan->blocks.count, sizeof *uses);
        for (uint32_t chain = 0; sound && chain < job->plan->chains.count; chain++)
            sound = audit_chain(job, chain, uses, error);
        for (uint32_t block = 0; sound && block < job->plan->blocks.count; block++)
            sound = audit_block(job, block, uses[block], error);
        free(uses);
    }
    return sound;
}
