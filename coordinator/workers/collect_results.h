/* Takes result blocks from the workers into the jobs' files. A block that cannot be written stays
 * with its worker, and is fetched again when the job retries. */
#pragma once

#include "coordinator/workers/data_link.h"
#include "coordinator/workers/registry.h"

typedef ARRAY(struct data_link *) data_link_list;

struct collector {
    struct job_table *jobs;
    const struct registry *registry;
    const data_link_list *links;
    LIST_HEAD(, result_fetch) unlinked; /* fetches whose worker has no data link yet */
};

/* For struct transfer_handler; the owner is a data link. */
void *result_place(void *owner, struct fetching *fetching, int64_t size);
void result_received(void *owner, struct fetching *fetching, int64_t size);
void result_failed(void *owner, struct fetching *fetching, enum fetch_failure failure,
                   const char *cause);

/* An ORDER_FETCH or ORDER_DROP of a result block. */
void collector_obey(struct collector *collector, const struct order *order);

/* Ends the fetches of any other version of the chain's outputs. */
void collector_accept(struct attempt *attempt, const struct chain_commit *commit);

/* Starts the fetches whose link has come, and gives up on those that have waited too long. */
void collector_review(struct collector *collector);

void collector_retry(struct attempt *attempt);
void collector_end_attempt(struct attempt *attempt);

/* The open link of that process, or NULL. */
struct data_link *data_link_find(const data_link_list *links, uint64_t instance);
