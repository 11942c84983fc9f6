/* A worker's side of the contract in proto/orders.h, without I/O, threads or a clock. The daemon
 * and the simulator each drive it from one thread. This puts the parts together; none knows it. */
#pragma once

#include "worker/core/direct_io.h"
#include "worker/core/task_queue.h"

struct worker_core {
    struct reporter reporter;
    struct block_store store;
    struct disk_queue disk;
    struct spill spill;
    struct staging staging;
    struct task_queue queue;
    struct direct_io direct;
    bool owes_inventory, leaving;
    double dial_at, dial_pause; /* when to connect again, in the driver's seconds */
};

/* `port` is borrowed, and the core must not move. */
void core_open(struct worker_core *core, const struct worker_port *port,
               const struct registration *registration);

/* The coordinator has taken the registration. */
void core_welcome(struct worker_core *core);

/* Each of these returns false if the worker is to stop now. */
bool core_obey(struct worker_core *core, const struct order_message *message);
bool core_leave(struct worker_core *core);
bool core_disconnect(struct worker_core *core, double now); /* or an attempt has failed */

/* The answer to the port's `wake`. */
void core_review(struct worker_core *core);
/* Once a heartbeat. Returns whether the disk is full. */
bool core_tick(struct worker_core *core);

/* After core_disconnect: core_stop, then core_close once the port has handed everything back. */
void core_stop(struct worker_core *core);
bool core_is_idle(const struct worker_core *core);
void core_close(struct worker_core *core);
