/* What can go wrong with a virtual machine. */
#include "coordinator/simulation/world.h"

#include <stdlib.h>

static void count_fatality(struct world_job *job, const struct task *task)
{
    uint32_t step = job->public->plan->chains.items[task->chain].first_step + task->position;
    int64_t count = 0;
    *ARRAY_PUSH(&job->fatal_steps) = step;
    for (size_t i = 0; i < job->fatal_steps.count; i++)
        count += job->fatal_steps.items[i] == step;
    job->public->fatalities = larger(job->public->fatalities, count);
}

static void count_death(struct simulation *world, const struct machine *machine)
{
    for (size_t i = 0; i < world->jobs.count; i++) {
        struct world_job *job = &world->jobs.items[i];
        if (job->over)
            continue;
        job->public->deaths++;
        for (size_t j = 0; j < machine->running.count; j++)
            if (machine->running.items[j].task.attempt == job->id)
                count_fatality(job, &machine->running.items[j].task);
    }
}

static void kill_machine(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    if (number != NODE_COORDINATOR)
        count_death(world, machine);
    virtual_worker_disconnect(world, number);
    while (machine->blocks.count > 0)
        virtual_store_drop(world, number, machine->blocks.items[machine->blocks.count - 1]);
    machine->broke_with = 0;
    machine->running.count = machine->backlog.count = 0;
    machine->usage.running = machine->stopped = machine->draining = false;
    if (number != NODE_COORDINATOR)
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
    world_schedule(world, world->now, HAPPEN_HEARTBEAT, number, 0);
    if (number == NODE_COORDINATOR)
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
            if ((backlog[i].kind == HAPPEN_HEARTBEAT) == timers)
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

static void break_connection(struct simulation *world, uint32_t number)
{
    struct machine *machine = world_machine(world, number);
    if (machine->connection == 0)
        return;
    world->doubts++;
    machine->broke_with = world_machine(world, NODE_COORDINATOR)->life;
    virtual_worker_disconnect(world, number);
}

static void give_up_a_job(struct simulation *world, uint32_t number, bool passing)
{
    const struct machine *machine = world_machine(world, number);
    if (machine->queue.count > 0)
        virtual_worker_give_up(world, number, machine->queue.items[0].attempt, passing);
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
    else if (machine->stopped || fault.machine == NODE_COORDINATOR)
        return;
    else if (fault.kind == FAULT_DISCONNECT)
        break_connection(world, fault.machine);
    else if (fault.kind == FAULT_NO_ROOM || fault.kind == FAULT_REFUSE)
        give_up_a_job(world, fault.machine, fault.kind == FAULT_NO_ROOM);
    else if (fault.kind == FAULT_DRAIN && (machine->draining = true))
        world_report(world, fault.machine, &(struct report){.kind = REPORT_LEAVING});
    if (fault.machine != NODE_COORDINATOR && machine->usage.running && !machine->stopped)
        virtual_compute_update(world, fault.machine);
}

void simulation_inject(struct simulation *simulation, struct fault fault)
{
    struct machine *machine = world_machine(simulation, fault.machine);
    if (fault.kind == FAULT_NO_ROOM)
        machine->full_until = simulation->now + fault.amount;
    if (fault.kind == FAULT_UNREADABLE)
        machine->unreadable_until = simulation->now + fault.amount;
    else if (fault.kind == FAULT_ROLL_BACK && fault.machine == NODE_COORDINATOR &&
             !machine->usage.running)
        virtual_records_roll_back(simulation, fault.amount);
    else if (fault.kind == FAULT_CORRUPT && fault.machine == NODE_COORDINATOR && !machine->stopped)
        virtual_records_damage(simulation);
    else if (fault.kind == FAULT_PARTITION)
        *ARRAY_PUSH(&machine->unreachable) = fault.peer;
    else if (fault.kind == FAULT_HEAL)
        machine->unreachable.count = 0;
    else if (machine->usage.running)
        afflict(simulation, fault);
    else if (fault.kind == FAULT_START)
        start_machine(simulation, fault.machine);
}
