/* The workers' control links. */
#pragma once

#include "coordinator/coordinator.h"
#include "coordinator/jobs/admission.h"

struct member {
    struct coordinator *coordinator;
    struct link *link; /* NULL once it has closed */
    uint64_t instance;
    char name[NAME_SIZE]; /* unlike any other member's */
    uint32_t number;      /* the scheduler's; 0 until it is welcome */
    struct registration offer;
    bool registered, ready, draining, dismissed, evicted;
    struct heartbeat heartbeat;
    /* Averages over the last few seconds. */
    double load, send_rate, receive_rate;
    double heard_at, unsampled_thread_seconds;
};

/* What the workers that are ready and mean to stay have among them. */
struct capacity {
    struct cluster_size size;
    int64_t memory, disk;
    double grew_at;   /* when the last of them became ready */
    int64_t arrivals; /* of workers that became ready, ever */
};

struct roster *roster_create(struct coordinator *coordinator);
void roster_close(struct roster *roster);
void roster_destroy(struct roster *roster);

void roster_accept(struct roster *roster, struct link *link);

/* Sees workers out and in. Afterwards, the scheduler knows every member that has a number. */
void roster_advance(struct roster *roster);

void roster_order(struct roster *roster, uint32_t number, const struct order *order);
void roster_evict(struct roster *roster, uint32_t number);
void roster_drain(struct member *member);
void roster_dismiss_all(struct roster *roster);

/* These give NULL if there is no such member. Numbers go up to SCHEDULER_WORKER_LIMIT. */
struct member *roster_by_number(const struct roster *roster, uint32_t number);
struct member *roster_by_name(const struct roster *roster, const char *name);

struct capacity roster_capacity(const struct roster *roster);

/* The caller frees the items. */
worker_rooms roster_rooms(const struct roster *roster);
