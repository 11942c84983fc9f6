/* The coordinator as a holder of blocks: on the workers' data links it serves source blocks from
 * the jobs' files, and takes result blocks into them. */
#pragma once

#include "coordinator/coordinator.h"

struct round;

struct home *home_create(struct coordinator *coordinator);
void home_close(struct home *home);
void home_destroy(struct home *home);

void home_accept(struct home *home, struct link *link);
void home_hang_up(struct home *home, uint64_t instance);
void home_tick(struct home *home);

/* An ORDER_FETCH or ORDER_DROP of a result block. */
void home_obey(struct home *home, const struct order *order);

/* Ends any fetch of another version of the block. */
void home_keep_only(struct home *home, struct block_name name);

/* Goes on with the round's source blocks that were waiting for the upload or the survey. */
void home_supply(struct home *home, const struct round *round);

/* Gives up all that is under way for a round that is gone. */
void home_end_round(struct home *home, uint64_t round);
