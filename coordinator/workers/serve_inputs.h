/* Serves source blocks from the jobs' files. */
#pragma once

#include "coordinator/workers/data_link.h"

/* For struct transfer_handler; the owner is a data link. */
void input_requested(void *owner, struct serving *serving);
enum supply input_supply(void *owner, struct serving *serving, int64_t size, const void **bytes);
void input_served(void *owner, struct serving *serving);

enum input_event {
    INPUT_MORE,  /* of the upload, or the prescan */
    INPUT_RETRY, /* reads that failed are to be tried again */
    INPUT_ENDING /* the attempt is about to go, so its blocks fail */
};

/* Wakes the attempt's waiting blocks that the event lets go on. */
void inputs_wake(struct data_link *link, const struct attempt *attempt, enum input_event event);
