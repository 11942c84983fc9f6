/* Virtual time: an agenda of happenings, and the control connections that carry some of them. */
#include "coordinator/simulation/world.h"

#include <stdlib.h>

static uint32_t add_machine(struct simulation *world, struct hardware hardware)
{
    struct machine *machine = memory_allocate(1, sizeof *machine);
    machine->hardware = hardware;
    *ARRAY_PUSH(&world->machines) = machine;
    uint32_t number = world->machines.count - 1;
    simulation_inject(world, (struct fault){.kind = FAULT_START, .machine = number});
    return number;
}

struct simulation *simulation_create(const struct simulation_settings *settings)
{
    struct simulation *world = memory_allocate(1, sizeof *world);
    world->settings = *settings;
    world->settings.heartbeat = fmax(settings->heartbeat, 1);
    world->random = settings->seed;
    add_machine(world, (struct hardware){.memory = INT64_MAX});
    return world;
}

uint32_t simulation_add_worker(struct simulation *simulation, struct hardware hardware)
{
    return add_machine(simulation, hardware);
}

void simulation_destroy(struct simulation *simulation)
{
    for (size_t i = 0; i < simulation->jobs.count; i++)
        simulation->jobs.items[i].over = true;
    for (uint32_t number = simulation->machines.count; number-- > 0;)
        simulation_inject(simulation, (struct fault){.kind = FAULT_KILL, .machine = number});
    for (uint32_t number = 0; number < simulation->machines.count; number++) {
        struct machine *machine = world_machine(simulation, number);
        for (size_t i = 0; i < machine->shelves.count; i++)
            free(machine->shelves.items[i]);
        void *arrays[] = {
            machine->backlog.items, machine->unreachable.items, machine->shelves.items,
            machine->blocks.items,  machine->fetches.items,     machine->queue.items,
            machine->running.items, machine->probes.items,      machine};
        for (size_t i = 0; i < COUNT_OF(arrays); i++)
            free(arrays[i]);
    }
    for (size_t i = 0; i < simulation->jobs.count; i++) {
        free(simulation->jobs.items[i].accepted);
        free(simulation->jobs.items[i].stored);
        free(simulation->jobs.items[i].fatal_steps.items);
    }
    free(simulation->agenda.items);
    free(simulation->happenings.items);
    free(simulation->free_happenings.items);
    free(simulation->machines.items);
    free(simulation->journal.items);
    free(simulation->jobs.items);
    free(simulation);
}

/* A job's id is its place in the list, from 1. */
struct world_job *world_job(const struct simulation *world, uint64_t id)
{
    return &world->jobs.items[id - 1];
}

struct world_job *world_add_attempt(struct simulation *world, struct simulated_job *job)
{
    struct world_job *added = ARRAY_PUSH(&world->jobs);
    *added = (struct world_job){
        .public = job,
        .id = world->jobs.count,
        .accepted = memory_allocate(job->plan->chains.count, sizeof *added->accepted),
        .stored = memory_allocate(job->plan->blocks.count, sizeof *added->stored)};
    return added;
}

void simulation_submit(struct simulation *simulation, struct simulated_job *job)
{
    job->submitted_at = simulation->now;
    job->first_flop_at = INFINITY;
    simulation->unfinished++;
    virtual_coordinator_add(simulation, world_add_attempt(simulation, job));
}

struct happening *world_schedule(struct simulation *world, double time, enum happening_kind kind,
                                 uint32_t machine, uint64_t token)
{
    if (world->free_happenings.count == 0) {
        *ARRAY_PUSH(&world->free_happenings) = world->happenings.count;
        *ARRAY_PUSH(&world->happenings) = (struct happening){0};
    }
    uint32_t slot = world->free_happenings.items[--world->free_happenings.count];
    /* The token in the upper bits makes happenings of one instant keep their order. */
    heap_push(&world->agenda, (uint64_t)ceil(time * 1e9), ++world->last_token << 28 | slot);
    struct happening *happening = &world->happenings.items[slot];
    happening->kind = kind;
    happening->machine = happening->sender = machine;
    happening->life = world_machine(world, machine)->life;
    happening->token = token;
    return happening;
}

double world_stretch(struct simulation *world, double seconds)
{
    return seconds * (1 + world->settings.jitter * random_uniform(&world->random));
}

struct happening *world_send(struct simulation *world, uint32_t machine, enum happening_kind kind)
{
    struct machine *worker = world_machine(world, machine);
    bool inbound = kind >= HAPPEN_ORDER;
    double *last = inbound ? &worker->inbound_at : &worker->outbound_at;
    *last = fmax(*last, world->now + world_stretch(world, world->settings.latency));
    struct happening *happening =
        world_schedule(world, *last, kind, inbound ? machine : NODE_COORDINATOR,
                       inbound ? worker->known_connection : worker->connection);
    happening->sender = machine;
    return happening;
}

void world_report(struct simulation *world, uint32_t machine, const struct report *report)
{
    if (machine == NODE_COORDINATOR)
        world_schedule(world, world->now, HAPPEN_REPORT, NODE_COORDINATOR, 0)->report = *report;
    else if (world_machine(world, machine)->connection != 0)
        world_send(world, machine, HAPPEN_REPORT)->report = *report;
}

void world_dispatch(struct simulation *world, const struct happening *happening)
{
    struct machine *machine = world_machine(world, happening->machine);
    if (!machine->usage.running || happening->life != machine->life)
        return;
    if (machine->stopped)
        *ARRAY_PUSH(&machine->backlog) = *happening;
    else if (happening->kind == HAPPEN_CHUNK || happening->kind == HAPPEN_SEND_MORE)
        virtual_network_handle(world, happening);
    else if (happening->machine == NODE_COORDINATOR)
        virtual_coordinator_handle(world, happening);
    else
        virtual_worker_handle(world, happening);
    if (machine->hardware.fatal_memory > 0 && machine->memory > machine->hardware.fatal_memory)
        simulation_inject(world, (struct fault){.kind = FAULT_KILL, .machine = happening->machine});
}

bool simulation_run(struct simulation *simulation, double seconds, struct error *error)
{
    struct simulation *world = simulation;
    double end = world->now + seconds;
    bool had_jobs = world->unfinished > 0;
    while (world->broken.status == STATUS_OK && !(had_jobs && world->unfinished == 0)) {
        if (world->agenda.count == 0 || (double)world->agenda.items[0].key / 1e9 > end) {
            world->now = end;
            break;
        }
        struct heap_entry next = heap_pop(&world->agenda);
        uint32_t slot = next.value & ((1 << 28) - 1);
        struct happening happening = world->happenings.items[slot];
        *ARRAY_PUSH(&world->free_happenings) = slot;
        world->now = fmax(world->now, (double)next.key / 1e9);
        world_dispatch(world, &happening);
    }
    *error = world->broken;
    return error->status == STATUS_OK;
}

double simulation_now(const struct simulation *simulation)
{
    return simulation->now;
}

int64_t simulation_event_count(const struct simulation *simulation)
{
    return simulation->event_count;
}

int64_t simulation_block_count(const struct simulation *simulation)
{
    int64_t count = 0;
    for (uint32_t number = 1; number < simulation->machines.count; number++)
        count += (int64_t)world_machine(simulation, number)->blocks.count;
    return count;
}

struct machine_usage simulation_usage(const struct simulation *simulation, uint32_t number)
{
    return world_machine(simulation, number)->usage;
}

struct attempt_progress simulation_job_progress(const struct simulation *simulation,
                                                const struct simulated_job *job)
{
    uint64_t id = simulation->jobs.count;
    while (world_job(simulation, id)->public != job)
        id--;
    return scheduler_attempt_progress(simulation->scheduler, id);
}

struct worker_progress simulation_worker_progress(const struct simulation *simulation,
                                                  uint32_t number)
{
    return scheduler_worker_progress(simulation->scheduler,
                                     world_machine(simulation, number)->number);
}
