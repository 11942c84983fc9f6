/* The simulator's insides, shared by the files of this directory. */
#pragma once

#include "common/heap.h"
#include "common/random.h"
#include "coordinator/simulation/simulation.h"

enum happening_kind {
    /* On any machine: */
    HAPPEN_HEARTBEAT, /* a tick or a heartbeat */
    HAPPEN_CHUNK,
    HAPPEN_SEND_MORE,
    /* On the coordinator: */
    HAPPEN_HELLO,
    HAPPEN_REPORT,
    HAPPEN_GOODBYE,
    HAPPEN_PRESCANNED,
    /* On a worker: */
    HAPPEN_ORDER,
    HAPPEN_HANG_UP,
    HAPPEN_COMPUTED,
    HAPPEN_WRITTEN,
};

struct happening {
    enum happening_kind kind;
    uint32_t machine, sender;
    uint64_t life;  /* of `machine`: what was meant for an earlier process is lost */
    uint64_t token; /* the connection, fetch or computation that it belongs to */
    union {
        struct order order;
        struct report report;
    };
};

struct virtual_block {
    struct virtual_block *next; /* with the same index */
    struct block_name name;
    uint64_t content, stamp;
    struct outcome outcome;
    int64_t bytes, sent, received;
    bool complete, damaged, in_memory, on_disk;
    double used_at;
    /* While it is being fetched: */
    uint64_t fetch, ticket, priority;
    uint32_t source;
    bool sending, deferred;
    double moved_at;
};

struct virtual_task {
    struct task task;
    uint64_t content;
    double left, threads, started_at, thread_seconds;
    uint64_t recall; /* the ticket to answer when it ends */
    bool discarded;
};

/* One attempt at a job. */
struct world_job {
    struct simulated_job *public;
    uint64_t id;
    bool over;
    ARRAY(uint32_t) fatal_steps; /* that were running when a worker was killed */
    /* The state directory: */
    struct chain_commit *accepted; /* by chain */
    uint64_t *stored;              /* the content of each result block at the coordinator, or 0 */
    struct death_record deaths;
};

enum record_kind {
    RECORD_CHAIN_COMMIT,
    RECORD_RESULT
};

/* What a commit replaced. */
struct record_change {
    uint64_t attempt;
    enum record_kind kind;
    uint32_t index;
    union {
        struct chain_commit commit;
        uint64_t content;
    };
};

/* A fetch of a block that nobody has. */
struct virtual_probe {
    uint64_t ticket;
    uint32_t source;
    double answered_at;
};

struct machine {
    struct hardware hardware;
    struct machine_usage usage;
    uint64_t life, connection; /* connection is 0 while there is none */
    bool stopped, draining;
    bool offered;        /* its blocks, on this connection */
    uint64_t broke_with; /* the coordinator's life in which FAULT_DISCONNECT struck, or 0 */
    double full_until, unreadable_until;
    double pace; /* FAULT_SPEED */
    double uplink_free, downlink_free, inbound_at, outbound_at;
    ARRAY(struct happening) backlog; /* while stopped */
    ARRAY(uint32_t) unreachable;
    ARRAY(struct virtual_probe) probes;
    /* Its blocks: for each job, a list for each block index and then for each chain. */
    ARRAY(struct virtual_block **) shelves;
    ARRAY(struct virtual_block *) blocks, fetches;
    int64_t memory, disk, held;
    ARRAY(struct task) queue;
    ARRAY(struct virtual_task) running;
    uint64_t computation;
    double computed_at;
    /* As the coordinator knows it: */
    uint32_t number;
    uint64_t known_connection;
};

struct simulation {
    struct simulation_settings settings;
    uint64_t random, last_token;
    double now;
    struct heap agenda;
    ARRAY(struct happening) happenings;
    ARRAY(uint32_t) free_happenings;
    ARRAY(struct machine *) machines;
    ARRAY(struct world_job) jobs;
    ARRAY(struct record_change) journal;
    struct scheduler *scheduler;
    uint32_t machine_of[SCHEDULER_WORKER_LIMIT + 1];
    uint32_t workers_at_death;
    int64_t event_count, unfinished, doubts;
    struct error broken;
};

static inline struct machine *world_machine(const struct simulation *world, uint32_t number)
{
    return world->machines.items[number];
}

static inline double world_heartbeat(const struct simulation *world)
{
    return world->settings.heartbeat * HEARTBEAT_MILLISECONDS / 1000;
}

/* Contents fit a double exactly, so they can travel in an outcome. */
static inline uint64_t content_mix(uint64_t first, uint64_t second)
{
    return random_mix(first, second) >> 12 | 1;
}

static inline uint64_t content_of_source(uint32_t block)
{
    return content_mix(0, block);
}

/* simulation.c. The happening is valid until the next is scheduled. */
struct happening *world_schedule(struct simulation *world, double time, enum happening_kind kind,
                                 uint32_t machine, uint64_t token);
void world_dispatch(struct simulation *world, const struct happening *happening);
/* A message on the control connection between worker `machine` and the coordinator. */
struct happening *world_send(struct simulation *world, uint32_t machine, enum happening_kind kind);
void world_report(struct simulation *world, uint32_t machine, const struct report *report);
double world_stretch(struct simulation *world, double seconds);
struct world_job *world_job(const struct simulation *world, uint64_t id);
/* It moves the earlier ones. */
struct world_job *world_add_attempt(struct simulation *world, struct simulated_job *job);

/* virtual_coordinator.c */
void virtual_coordinator_start(struct simulation *world);
void virtual_coordinator_add(struct simulation *world, struct world_job *job);
void virtual_coordinator_handle(struct simulation *world, const struct happening *happening);
void virtual_coordinator_report(struct simulation *world,
                                const struct report *report); /* the coordinator's */

/* virtual_records.c */
void virtual_records_store(struct simulation *world, struct world_job *job, uint32_t block,
                           uint64_t content);
void virtual_records_accept(struct simulation *world, struct world_job *job,
                            const struct chain_commit *commit);
void virtual_records_roll_back(struct simulation *world, double share);
void virtual_records_damage(struct simulation *world);

/* virtual_worker.c */
void virtual_worker_give_up(struct simulation *world, uint32_t number, uint64_t job, bool passing);
void virtual_worker_handle(struct simulation *world, const struct happening *happening);
void virtual_worker_obey(struct simulation *world, uint32_t number, const struct order *order);
void virtual_worker_disconnect(struct simulation *world, uint32_t number);

/* virtual_compute.c */
bool virtual_compute_is_full(const struct machine *machine);
void virtual_compute_catch_up(struct simulation *world, uint32_t number);
void virtual_compute_update(struct simulation *world, uint32_t number);

/* virtual_store.c */
struct virtual_block *virtual_store_find(const struct simulation *world, uint32_t number,
                                         struct block_name name);
struct virtual_block *virtual_store_add(struct simulation *world, uint32_t number,
                                        struct block_name name, int64_t bytes);
void virtual_store_drop(struct simulation *world, uint32_t number, struct virtual_block *block);
void virtual_store_use(struct simulation *world, uint32_t number, struct virtual_block *block);
void virtual_store_spill(struct machine *machine, struct virtual_block *block);
/* Whether the block is sound. If not, it is dropped and reported. */
bool virtual_store_verify(struct simulation *world, uint32_t number, struct virtual_block *block);
void virtual_store_end_fetch(struct machine *machine, struct virtual_block *block);

/* virtual_network.c */
void virtual_network_fetch(struct simulation *world, uint32_t number, const struct order *order);
void virtual_network_probe(struct simulation *world, uint32_t number, const struct order *order);
void virtual_network_handle(struct simulation *world, const struct happening *happening);
void virtual_network_offer(struct simulation *world, uint32_t source, struct block_name name);
void virtual_network_review(struct simulation *world, uint32_t number);
