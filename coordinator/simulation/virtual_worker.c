/* A virtual worker's side of the contract in proto/orders.h. */
#include "coordinator/simulation/world.h"

#include "common/text.h"

static bool is_meant(const struct order *order, uint64_t job, uint32_t chain)
{
    return job == order->name.attempt &&
           (order->kind == ORDER_END_ATTEMPT || chain == order->name.index);
}

static void forget_queued(struct machine *machine, const struct order *order)
{
    for (size_t i = machine->queue.count; i-- > 0;)
        if (is_meant(order, machine->queue.items[i].attempt, machine->queue.items[i].chain))
            machine->queue.items[i] = machine->queue.items[--machine->queue.count];
}

static void cancel(struct simulation *world, uint32_t number, const struct order *order)
{
    struct machine *machine = world_machine(world, number);
    forget_queued(machine, order);
    for (size_t i = 0; i < machine->running.count; i++) {
        struct virtual_task *running = &machine->running.items[i];
        running->discarded |= is_meant(order, running->task.attempt, running->task.chain);
    }
    for (size_t i = machine->blocks.count; i-- > 0;) {
        struct block_name name = machine->blocks.items[i]->name;
        if (is_meant(order, name.attempt, name.index) &&
            (name.position > 0 || order->kind == ORDER_END_ATTEMPT))
            virtual_store_drop(world, number, machine->blocks.items[i]);
    }
}

void virtual_worker_give_up(struct simulation *world, uint32_t number, uint64_t job, bool passing)
{
    struct report report = {.kind = REPORT_FAILED, .name.attempt = job, .passing = passing};
    text_copy(report.message, sizeof report.message,
              passing ? "the scratch disk is full" : "a task is refused");
    world_report(world, number, &report);
    cancel(world, number, &(struct order){.kind = ORDER_END_ATTEMPT, .name.attempt = job});
}

static void take_task(struct simulation *world, uint32_t number, const struct task *task)
{
    struct machine *machine = world_machine(world, number);
    if (world_job(world, task->attempt)->public->plan->task_bytes > machine->hardware.memory)
        error_format(&world->broken, STATUS_FAILED, "w%u got a task that it cannot hold", number);
    if (world->now < machine->full_until) {
        virtual_worker_give_up(world, number, task->attempt, true);
        return;
    }
    *ARRAY_PUSH(&machine->queue) = *task;
    machine->usage.peak_leases = larger(machine->usage.peak_leases, (int64_t)machine->queue.count);
    if (!virtual_compute_is_full(machine))
        virtual_compute_update(world, number);
}

static void recall(struct simulation *world, uint32_t number, const struct order *order)
{
    struct machine *machine = world_machine(world, number);
    forget_queued(machine, order);
    for (size_t i = 0; i < machine->running.count; i++) {
        struct virtual_task *running = &machine->running.items[i];
        if (!running->discarded && is_meant(order, running->task.attempt, running->task.chain)) {
            running->recall = order->ticket;
            return;
        }
    }
    world_report(
        world, number,
        &(struct report){.kind = REPORT_RECALLED, .ticket = order->ticket, .name = order->name});
}

static void write_result(struct simulation *world, uint32_t number, const struct order *order)
{
    struct virtual_block *block = virtual_store_find(world, number, order->name);
    if (block == NULL || !virtual_store_verify(world, number, block))
        return;
    world_job(world, order->name.attempt)->stored[order->name.index] = block->content;
    world_report(
        world, number,
        &(struct report){.kind = REPORT_ARRIVED, .ticket = order->ticket, .name = order->name});
}

void virtual_worker_obey(struct simulation *world, uint32_t number, const struct order *order)
{
    struct machine *machine = world_machine(world, number);
    struct virtual_block *block = NULL;
    switch (order->kind) {
    case ORDER_TASK:
        take_task(world, number, &order->task);
        break;
    case ORDER_CANCEL:
    case ORDER_END_ATTEMPT:
        cancel(world, number, order);
        break;
    case ORDER_RECALL:
        recall(world, number, order);
        break;
    case ORDER_FETCH:
    case ORDER_READ:
        virtual_network_fetch(world, number, order);
        break;
    case ORDER_WRITE:
        machine->uplink_free = fmax(machine->uplink_free, world->now) +
                               (double)shape_bytes(order->shape) / world->settings.file_speed;
        world_schedule(world, machine->uplink_free, HAPPEN_WRITTEN, number, machine->connection)
            ->order = *order;
        break;
    case ORDER_DROP:
        virtual_store_drop(world, number, virtual_store_find(world, number, order->name));
        break;
    case ORDER_SPILL:
        block = virtual_store_find(world, number, order->name);
        if (block != NULL)
            virtual_store_spill(machine, block);
        break;
    case ORDER_DISMISS:
        simulation_inject(world, (struct fault){.kind = FAULT_KILL, .machine = number});
    }
}

void virtual_worker_disconnect(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    if (machine->connection != 0)
        world_send(world, number, HAPPEN_GOODBYE);
    machine->connection = 0;
    machine->offered = false;
    machine->queue.count = machine->probes.count = 0;
    while (machine->fetches.count > 0)
        virtual_store_drop(world, number, machine->fetches.items[0]);
}

static void connect_again(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    if (!world_machine(world, NODE_COORDINATOR)->usage.running)
        return;
    machine->connection = ++world->last_token;
    world_send(world, number, HAPPEN_HELLO);
}

static void offer_blocks(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    machine->offered = true;
    for (size_t i = 0; i < machine->blocks.count; i++) {
        const struct virtual_block *block = machine->blocks.items[i];
        world_report(world, number,
                     &(struct report){.kind = REPORT_HOLDING,
                                      .name = block->name,
                                      .stamp = block->stamp,
                                      .outcome = block->outcome});
    }
    world_report(world, number, &(struct report){.kind = REPORT_READY});
    if (machine->draining)
        world_report(world, number, &(struct report){.kind = REPORT_LEAVING});
}

void virtual_worker_handle(struct simulation *world, const struct happening *happening)
{
    uint32_t number = happening->machine;
    struct machine *machine = world_machine(world, number);
    if (happening->kind == HAPPEN_HEARTBEAT) {
        world_schedule(world, world->now + world_heartbeat(world), HAPPEN_HEARTBEAT, number, 0);
        if (machine->connection == 0)
            connect_again(world, number);
        if (machine->connection != 0 && !machine->offered && machine->running.count == 0)
            offer_blocks(world, number);
        world_report(world, number, &(struct report){.kind = REPORT_HEARTBEAT});
        virtual_network_review(world, number);
    } else if (happening->kind == HAPPEN_COMPUTED) {
        if (happening->token == machine->computation)
            virtual_compute_update(world, number);
    } else if (happening->token != machine->connection) {
        return;
    } else if (happening->kind == HAPPEN_HANG_UP) {
        virtual_worker_disconnect(world, number);
    } else if (happening->kind == HAPPEN_WRITTEN) {
        write_result(world, number, &happening->order);
    } else if (happening->order.name.attempt == 0 && happening->order.kind != ORDER_DISMISS) {
        virtual_network_probe(world, number, &happening->order);
    } else {
        virtual_worker_obey(world, number, &happening->order);
    }
}
