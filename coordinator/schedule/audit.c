/* Recounts the scheduler's books from the replicas up. The simulator calls this after every event.
 */
#include "coordinator/schedule/state.h"

#include <stdlib.h>

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return error_set(error, STATUS_FAILED, "at %u: %s", (unsigned)index, #condition);      \
    } while (false)

static bool audit_replica(const struct sched_attempt *attempt, const struct replica *replica,
                          int64_t *uses, struct error *error)
{
    if (replica == NULL)
        return true;
    uint32_t index = replica->chain;
    REQUIRE(participant_health(attempt, replica->worker) != HEALTH_ABSENT);
    REQUIRE(replica->done <= replica->leased &&
            replica->leased <= chain_plan(attempt, index)->step_count);
    REQUIRE(replica->leased_stamp != 0 &&
            replica->leased_stamp == stamp_at(attempt, index, replica->leased));
    REQUIRE(!replica->awaiting || attempt->chains[index].previous != NULL);
    for (uint32_t position = replica->done; position < chain_plan(attempt, index)->step_count;
         position++) {
        const struct plan_step *step = step_plan(attempt, index, position);
        for (uint32_t i = 0; i < step->operand_count; i++)
            uses[step->operands[i]]++;
    }
    return true;
}

static bool audit_chain(const struct sched_attempt *attempt, uint32_t index, int64_t *uses,
                        struct error *error)
{
    const struct chain *chain = &attempt->chains[index];
    REQUIRE(chain->replica == NULL || chain->previous == NULL ||
            chain->replica->worker != chain->previous->worker);
    REQUIRE(chain->replica == NULL ||
            chain->replica->worker == attempt->lanes[chain_plan(attempt, index)->lane].owner);
    const struct replica *counted = chain->previous != NULL ? chain->previous : chain->replica;
    uint32_t finished = chain->version != 0 ? chain_plan(attempt, index)->step_count : 0;
    REQUIRE(chain->steps_done == (counted != NULL ? counted->done : finished));
    /* What is accepted was made from what is accepted. */
    REQUIRE(chain->version == 0 ||
            stamp_at(attempt, index, chain_plan(attempt, index)->step_count) != 0);
    return audit_replica(attempt, chain->replica, uses, error) &&
           audit_replica(attempt, chain->previous, uses, error);
}

static bool audit_block(const struct sched_attempt *attempt, uint32_t index, int64_t uses,
                        struct error *error)
{
    const struct block *block = &attempt->blocks[index];
    int64_t readers = 0, retained = 0;
    REQUIRE(block->uses == uses);
    for (size_t i = 0; i < block->copies.count; i++) {
        const struct copy *copy = &block->copies.items[i];
        uses -= copy->uses;
        retained += copy->retained && participant_eligible(attempt, copy->worker);
        readers += (int64_t)copy->readers - (copy->state == COPY_ARRIVING);
        REQUIRE(copy->leased <= copy->uses);
        REQUIRE(copy->state == COPY_ABSENT || block_version(attempt, index) != 0);
        REQUIRE(copy->state == COPY_ABSENT ||
                participant_health(attempt, copy->worker) != HEALTH_ABSENT);
        /* Every relay leads back to a whole copy. */
        for (size_t hops = 0; copy->state == COPY_ARRIVING; hops++) {
            copy = copy_find(attempt, index, copy->source);
            REQUIRE(copy != NULL && copy->state != COPY_ABSENT && hops < block->copies.count);
        }
    }
    REQUIRE(uses == 0 && readers == 0);
    if (block_plan(attempt, index)->flags & BLOCK_REPLICATED &&
        block_version(attempt, index) != 0 && attempt->eligible_workers >= 2)
        REQUIRE(retained >= 2);
    /* Whatever is wanted can be had or is being made. */
    uint32_t maker = block_plan(attempt, index)->chain;
    if (maker != PLAN_NONE && attempt->eligible_workers > 0 && copies_wanted(attempt, index))
        REQUIRE(copies_available(attempt, index) || attempt->chains[maker].replica != NULL ||
                attempt->chains[maker].previous != NULL);
    return true;
}

bool scheduler_audit(const struct scheduler *scheduler, struct error *error)
{
    bool sound = true;
    for (size_t i = 0; sound && i < scheduler->attempts.count; i++) {
        const struct sched_attempt *attempt = scheduler->attempts.items[i];
        if (attempt->over || attempt->paused_until > 0)
            continue;
        int64_t *uses = memory_allocate(attempt->plan->blocks.count, sizeof *uses);
        for (uint32_t chain = 0; sound && chain < attempt->plan->chains.count; chain++)
            sound = audit_chain(attempt, chain, uses, error);
        for (uint32_t block = 0; sound && block < attempt->plan->blocks.count; block++)
            sound = audit_block(attempt, block, uses[block], error);
        free(uses);
    }
    return sound;
}
