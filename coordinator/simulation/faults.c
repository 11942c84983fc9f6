/* What can go wrong with a virtual machine. */
#include "coordinator/simulation/world.h"

#include <stdlib.h>

static void kill_machine(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    virtual_worker_disconnect(world, number);
    while (machine->blocks.count > 0)
        virtual_store_drop(world, number, machine->blocks.items[machine->blocks.count - 1]);
    machine->running.count = machine->backlog.count = 0;
    machine->usage.running = machine->stopped = machine->draining = false;
    if (number != HOME)
        return;
    scheduler_destroy(world->scheduler);
    world->scheduler = NULL;
    for (uint32_t worker = 1; worker < world->machines.count; worker++) {
        struct machine *other = world_machine(world, worker);
        other->inbound_at = fmax(other->inbound_at, world->now);
        world_schedule(world, other->inbound_at, HAPPEN_HANG_UP, worker, other->connection);
    }
}

static void start_machine(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    machine->usage.running = true;
    machine->life++;
    machine->pace = 1;
    world_schedule(world, world->now, HAPPEN_PULSE, number, 0);
    if (number == HOME)
        virtual_coordinator_start(world);
}

static void continue_machine(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    struct happening *backlog = machine->backlog.items;
    size_t count = machine->backlog.count;
    machine->backlog.items = NULL;
    machine->backlog.count = 0;
    machine->stopped = false;
    /* As in libuv, timers fire before anything is read. */
    for (int timers = 1; timers >= 0; timers--)
        for (size_t i = 0; i < count; i++)
            if ((backlog[i].kind == HAPPEN_PULSE) == timers)
                world_dispatch(world, &backlog[i]);
    free(backlog);
}

static void corrupt_block(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    if (machine->blocks.count == 0)
        return;
    struct virtual_block *block =
        machine->blocks.items[random_below(&world->random, machine->blocks.count)];
    block->damaged = block->complete;
}

static void run_out_of_room(struct simulation *world, uint32_t number)
{
    const struct machine *machine = world_machine(world, number);
    if (machine->queue.count > 0)
        world_report(world, number,
                     &(struct report){.kind = REPORT_FAILED,
                                      .name.job = machine->queue.items[0].job,
                                      .message = "the scratch disk is full"});
}

static void afflict(struct simulation *world, struct fault fault)
{
    struct machine *machine = world_machine(world, fault.machine);
    virtual_compute_catch_up(world, fault.machine);
    if (fault.kind == FAULT_KILL)
        kill_machine(world, fault.machine);
    else if (fault.kind == FAULT_STOP)
        machine->stopped = true;
    else if (fault.kind == FAULT_CONTINUE && machine->stopped)
        continue_machine(world, fault.machine);
    else if (fault.kind == FAULT_CORRUPT)
        corrupt_block(world, fault.machine);
    else if (fault.kind == FAULT_SPEED)
        machine->pace = fault.amount;
    else if (machine->stopped || fault.machine == HOME)
        return;
    else if (fault.kind == FAULT_DISCONNECT)
        virtual_worker_disconnect(world, fault.machine);
    else if (fault.kind == FAULT_NO_ROOM)
        run_out_of_room(world, fault.machine);
    else if (fault.kind == FAULT_DRAIN && (machine->draining = true))
        world_report(world, fault.machine, &(struct report){.kind = REPORT_LEAVING});
    if (fault.machine != HOME && machine->usage.running && !machine->stopped)
        virtual_compute_update(world, fault.machine);
}

void simulation_inject(struct simulation *simulation, struct fault fault)
{
    struct machine *machine = world_machine(simulation, fault.machine);
    if (fault.kind == FAULT_PARTITION)
        *ARRAY_PUSH(&machine->unreachable) = fault.peer;
    else if (fault.kind == FAULT_HEAL)
        machine->unreachable.count = 0;
    else if (machine->usage.running)
        afflict(simulation, fault);
    else if (fault.kind == FAULT_START)
        start_machine(simulation, fault.machine);
}
