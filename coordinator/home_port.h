/* Shared by home.c, which takes results in, and home_source.c, which serves source blocks. */
#pragma once

#include "coordinator/home.h"
#include "proto/transfer.h"

/* One worker's data link. */
struct port {
    struct coordinator *coordinator;
    struct transfer *transfer; /* NULL once it has closed */
    uint64_t instance;
    ARRAY(struct outflow *) outflows;
    int64_t read_bytes;  /* held for the outflows */
    int64_t write_bytes; /* of results that are not yet written */
    void *landing;       /* the chunk that is arriving */
};

/* For struct transfer_handler; the owner is a port. */
void source_requested(void *owner, struct serving *serving);
enum supply source_supply(void *owner, struct serving *serving, int64_t size, const void **bytes);
void source_served(void *owner, struct serving *serving);

/* Wakes the port's blocks of round `id` that can go on. If `round` is NULL, they all can: to fail.
 */
void source_wake(struct port *port, uint64_t id, const struct round *round);
